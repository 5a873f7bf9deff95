"""What a report holds, its HTML, and the files that draw its plots."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from evo.report.plotting import plot_json
from evo.report.plotting.markup import facts
from evo.report.plotting.style import digits_for
from evo_core.errors import number
from evo_core.plots import Topic

SCRIPTS = ("plotly.min.js", "plots.js")


@dataclass(frozen=True)
class Score:
    """A number that a report leads with, and by their names what it should be compared with."""

    name: str
    value: float
    beside: Mapping[str, float] = field(default_factory=dict)
    interval: tuple[float, float] | None = None

    @property
    def digits(self) -> int:
        """Enough to tell its numbers apart."""
        return digits_for([self.value, *self.beside.values(), *(self.interval or ())])


@dataclass(frozen=True)
class Page:
    """A report before it is written."""

    kind: str
    name: str
    state: str
    facts: Sequence[tuple[str, str]]
    notices: Sequence[str]
    topics: Sequence[Topic]
    scores: Sequence[Score] = ()
    about_scores: str = ""


@cache
def assets() -> Mapping[str, str]:
    """Return what it takes to show plots in a browser: `plotly.min.js`, `plots.js` and `plots.css`."""
    from plotly.offline import get_plotlyjs

    own = files("evo.report") / "static"
    texts = {name: (own / name).read_text("utf-8") for name in ("plots.js", "plots.css")}
    return {"plotly.min.js": get_plotlyjs(), **texts}


@cache
def content_security_policy() -> str:
    """Return a report's policy: it loads nothing, and runs no script but its own two."""
    digests = (b64encode(hashlib.sha256(assets()[name].encode()).digest()).decode() for name in SCRIPTS)
    scripts = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {scripts}; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )


def to_html(page: Page) -> str:
    """Return a report as one HTML document."""
    templates = Environment(
        loader=PackageLoader("evo.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(facts=facts, number=number, plot_json=plot_json)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    html = templates.get_template("page.html").render(
        page=page, assets=assets(), scripts=SCRIPTS, policy=content_security_policy()
    )
    return html.encode(errors="replace").decode()  # a folder's name need not be valid Unicode
