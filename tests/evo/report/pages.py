"""Small runs, and their reports as trees that a test can question."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from evo import RunConfig, run
from evo.documents import merged
from evo.report import render_report
from evo.storage.store import open_store

QUICK = {
    "shallow": {"steps": 32, "folds": 1, "hidden": 8, "ensemble": 2},
    "paper": {"epochs": 2, "restarts": 1},
}


def quick_run(folder, data, preset="paper", frame=None, **sections):
    usual = {"model": QUICK[preset], "search": {"generations": 3, "population": 4}}
    config = RunConfig(data=data, preset=preset, execution={"backend": "local"}, **merged(usual, sections))
    return run(config, folder, data=frame)


def report(folder):
    return Page(render_report(open_store(folder)))


def text(element):
    return " ".join(" ".join(element.itertext()).split())


def of_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def facts(element):
    return {text(each[0]): text(each[1]) for each in element.findall(".//dl/div")}


def rows(figure):
    return [[text(cell) for cell in row] for row in figure.findall(".//tbody/tr")]


def points(series):
    """The values of a line, from the tooltips of its marks."""
    return [
        tuple(float(n.replace(",", "")) for n in text(mark).split(": ")) for mark in series.iter("circle")
    ]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self._builder = html, TreeBuilder()
        self.feed(html.strip())
        self.root = self._builder.close()
        self.figures = {text(figure.find("h3")): figure for figure in self.root.iter("figure")}
        self.state = text(of_class(self.root, "state")[0])
        self.facts = facts(self.root.find(".//header"))
        self.notices = " ".join(map(text, of_class(self.root, "notice")))
        self.scores = {
            text(card.find("h3")): {"model": text(card.find("strong")), **facts(card)}
            for card in of_class(self.root, "score")
        }

    def figure(self, start):
        (figure,) = (figure for title, figure in self.figures.items() if title.startswith(start))
        return figure

    def handle_starttag(self, tag, attributes):
        self._builder.start(tag, dict(attributes))
        if tag in ("meta", "link", "img"):
            self._builder.end(tag)

    def handle_endtag(self, tag):
        assert self._builder.end(tag).tag == tag

    def handle_data(self, data):
        self._builder.data(data)
