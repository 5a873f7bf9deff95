"""What a paper can include: the summary's tables in LaTeX, and critical-difference diagrams.

The LaTeX needs no package, and users' names stay text in all of it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal, NamedTuple

from evo.sweep.statistics import CriticalDifference
from evo.sweep.summary import FAILED, Section

LATEX = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # they would join a line break or a ligature
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}
RULES = "".join(rf"\providecommand{{\{place}rule}}{{\hline}}" for place in ("top", "mid", "bottom"))
FIT = (  # shrinks what is wider than the text, if graphicx is loaded
    r"\providecommand{\evofit}[1]{\ifdefined\resizebox"
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}\else#1\fi}"
)

# A diagram's measures, in points.
AXIS, LEAD, LETTER, LINE, BAR = 170.0, 10.0, 5.2, 13.0, 6.0


def latex_text(text: str) -> str:
    r"""Return LaTeX that prints a text as it is.

    Example:
        >>> print(latex_text("k_nn & 5%"))
        k\_nn \& 5\%
    """
    return re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(str.maketrans(LATEX)))


def to_latex(sections: Sequence[Section]) -> str:
    """Return a `table` for each table of means or tests, with the rules of `booktabs` if that is loaded."""

    def line(cells: Sequence[str], bold: Sequence[int] = ()) -> str:
        texts = [re.sub(r"^-(?=\d)", "$-$", latex_text(cell)) for cell in cells]
        return " & ".join(rf"\textbf{{{t}}}" if at in bold else t for at, t in enumerate(texts)) + r" \\"

    lines = [RULES, FIT]
    for section in sections:
        caption = latex_text(f"{section.title}. {section.caption}")
        if not section.header or section.title == FAILED:
            lines += ["", f"% {caption} See summary.md."]
            continue
        lines += [
            "",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            r"\smallskip\small\evofit{%",
        ]
        lines += [rf"\begin{{tabular}}{{ll{'r' * (len(section.header) - 2)}}}", r"\toprule"]
        lines += [line(section.header), r"\midrule"]
        for at, row in enumerate(section.rows):
            lines += [r"\midrule"] * (tuple(row[:2]) == ("mean", ""))
            lines.append(line(row, [column for place, column in section.marked if place == at]))
        lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table}"]
    return "\n".join(lines) + "\n"


class _Rule(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class _Label(NamedTuple):
    x: float
    y: float  # of its middle
    text: str
    anchor: Literal["start", "middle", "end"]


@dataclass(frozen=True)
class _Drawing:
    width: float
    height: float
    rules: Sequence[_Rule]
    labels: Sequence[_Label]


def _draw(diagram: CriticalDifference) -> _Drawing:
    """The better half of the methods hangs to the left of the axis of ranks, and the rest to its right."""
    count, half = len(diagram.methods), (len(diagram.methods) + 1) // 2
    names = [f"{method} ({rank:.2f})" for method, rank in zip(diagram.methods, diagram.ranks, strict=True)]
    margin, end_margin = (2 * LEAD + LETTER * max(map(len, side)) for side in (names[:half], names[half:]))
    length, axis = max(AXIS, LINE * count), 3.2 * LINE
    rules: list[_Rule] = []

    def x(rank: float) -> float:
        return margin + length * (rank - 1) / max(count - 1, diagram.difference)

    def rule(left: float, right: float, top: float, bottom: float, weight: float = 0.6) -> None:
        rules.append(_Rule(left - weight / 2, top - weight / 2, right - left + weight, bottom - top + weight))

    ruler = (x(1), x(1 + diagram.difference))
    labels = [_Label(sum(ruler) / 2, 0.5 * LINE, f"CD = {diagram.difference:.2f}", "middle")]
    rule(*ruler, 1.2 * LINE, 1.2 * LINE)
    for end in ruler:
        rule(end, end, 1.2 * LINE - 2, 1.2 * LINE + 2)
    rule(x(1), x(count), axis, axis)
    for tick in range(1, count + 1):
        rule(x(tick), x(tick), axis - 4, axis)
        labels.append(_Label(x(tick), axis - 0.85 * LINE, str(tick), "middle"))
    for level, (first, last) in enumerate(diagram.groups, 1):
        y = axis + BAR * level
        rule(x(diagram.ranks[first]) - 1, x(diagram.ranks[last]) + 1, y, y, weight=2.4)
    top = axis + BAR * len(diagram.groups) + LINE
    for at, (name, rank) in enumerate(zip(names, diagram.ranks, strict=True)):
        y = top + LINE * (at if at < half else count - 1 - at)
        rule(x(rank), x(rank), axis, y)
        if at < half:
            rule(x(1) - LEAD, x(rank), y, y)
            labels.append(_Label(x(1) - LEAD - 3, y, name, "end"))
        else:
            rule(x(rank), x(count) + LEAD, y, y)
            labels.append(_Label(x(count) + LEAD + 3, y, name, "start"))
    return _Drawing(max(x(count) + end_margin, ruler[1] + LEAD), top + LINE * (half - 0.3), rules, labels)


def diagram_svg(diagram: CriticalDifference) -> str:
    """Return a critical-difference diagram as an SVG file."""
    drawing = _draw(diagram)
    width, height = f"{drawing.width:.0f}", f"{drawing.height:.0f}"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="9">',
        f"<title>{escape(diagram.title)}</title><desc>{escape(diagram.caption)}</desc>",
        '<rect width="100%" height="100%" fill="white"/>',
        *('<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>'.format(*r) for r in drawing.rules),
        *(
            f'<text x="{x:.1f}" y="{y + 3:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
            for x, y, text, anchor in drawing.labels
        ),
    ]
    return "\n".join(lines) + "\n</svg>\n"


def diagram_latex(diagram: CriticalDifference) -> str:
    """Return a critical-difference diagram as a LaTeX `figure`, which takes the paper's own font."""
    drawing, sides = _draw(diagram), {"start": "[l]", "middle": "", "end": "[r]"}
    lines = [FIT, r"\begin{figure}", r"\centering\setlength{\unitlength}{1pt}\evofit{%"]
    lines.append(rf"\begin{{picture}}({drawing.width:.0f},{drawing.height:.0f})\small")
    for left, top, width, height in drawing.rules:
        bottom = drawing.height - top - height
        lines.append(rf"\put({left:.1f},{bottom:.1f}){{\rule{{{width:.1f}pt}}{{{height:.1f}pt}}}}")
    for x, y, text, anchor in drawing.labels:
        box = rf"\makebox(0,0){sides[anchor]}{{{latex_text(text)}}}"
        lines.append(rf"\put({x:.1f},{drawing.height - y:.1f}){{{box}}}")
    caption = latex_text(f"{diagram.title}. {diagram.caption}")
    return "\n".join([*lines, r"\end{picture}}", rf"\caption{{{caption}}}", r"\end{figure}"]) + "\n"
