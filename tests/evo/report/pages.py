"""Small runs, and their reports as trees that a test can question."""

import html
import json
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from evo import RunConfig, run
from evo.config.settings import layered
from evo.report import assets, render_report
from evo.storage.store import open_store

QUICK = {
    "shallow": {"steps": 32, "folds": 1, "hidden": 8, "ensemble": 2},
    "paper": {"epochs": 2, "restarts": 1},
}


def quick_run(folder, data, preset="paper", frame=None, **sections):
    usual = {"preset": preset, "model": QUICK[preset], "search": {"generations": 3, "population": 4}}
    config = RunConfig(data=data, execution={"backend": "local"}, **layered(usual, sections))
    return run(config, folder, data=frame)


def report(folder, **options):
    return Page(render_report(open_store(folder), **options))


def text(element):
    return " ".join(" ".join(element.itertext()).split())


def of_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def facts(element):
    return {text(each[0]): text(each[1]) for each in element.findall(".//dl/div")}


def rows(figure):
    return [[text(cell) for cell in row] for row in figure.findall(".//tbody/tr")]


def views(figure):
    """A chart's Plotly figures, by their names in its menu."""
    return {view["name"]: view for view in json.loads(figure.findtext("script"))["views"]}


def view(figure):
    return next(iter(views(figure).values()))


def points(figure, name=None):
    """The values of a chart's first series, or of the one with this name."""
    trace = next(each for each in reversed(view(figure)["data"]) if name in (None, each["name"]))
    return list(zip(trace["x"], trace["y"], strict=True))


def plain(label):
    """What Plotly shows of a label that may be broken into lines."""
    return html.unescape(label.replace("<br>", ""))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.whole, self._builder = html, TreeBuilder()
        self.html = html.replace(assets()["plotly.min.js"], "")
        self.feed(self.html.strip())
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
