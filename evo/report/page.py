"""What a page holds, and its HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jinja2 import Environment, PackageLoader, StrictUndefined

from evo.report.drawing import draw, is_wide
from evo.report.drawing.markup import number
from evo.report.drawing.table import draw_facts
from evo_core.plots import Topic


@dataclass(frozen=True)
class Score:
    name: str
    value: float
    beside: Mapping[str, float] = field(default_factory=dict)  # what it should be compared with


@dataclass(frozen=True)
class Page:
    kind: str
    name: str
    state: str
    facts: Sequence[tuple[str, str]]
    notices: Sequence[str]
    topics: Sequence[Topic]
    scores: Sequence[Score] = ()


def to_html(page: Page) -> str:
    templates = Environment(
        loader=PackageLoader("evo.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(draw=draw, draw_facts=draw_facts, is_wide=is_wide, number=number)
    html = templates.get_template("page.html").render(page=page)
    return html.encode(errors="replace").decode()  # a folder's name need not be valid Unicode
