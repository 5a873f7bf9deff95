"""A sweep's results as a few small tables, for the terminal and for Markdown."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from evo.sweep.results import FACTS, KEYS
from evo.sweep.statistics import compare, mean_ranks
from evo_core.errors import suggest


@dataclass(frozen=True)
class Section:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    highest_wins: Collection[int] = ()  # the rows in which more is better


def summarise(table: pd.DataFrame, measure: str | None, maximised: Collection[str] = ()) -> list[Section]:
    """Data sets with the same measure go together: `measure` if they have it, and else their first."""
    measures = [name for name in table.columns if name not in KEYS + FACTS]
    left, sections = table[table["status"] == "finished"], []
    if measure and measures and measure not in measures:
        sections.append(Section(f"No cell has the measure {measure!r}", [], [], suggest(measure, measures)))
    for name in sorted(measures, key=lambda name: name != measure):
        if (has_it := left[name].notna()).any():
            sections += compare_methods(left[has_it], name, is_maximised=name in maximised)
        left = left[~has_it]
    if len(failed := table[table["status"] == "failed"]):
        rows = [[str(cell) for cell in row] for row in failed[[*KEYS, "cause"]].itertuples(index=False)]
        sections.append(Section("Failed cells", [*KEYS, "cause"], rows))
    if pending := int((table["status"] == "pending").sum()):
        sections.append(Section("Unfinished", [], [], f"{pending} of {len(table)} cells are left out."))
    return sections


def compare_methods(table: pd.DataFrame, measure: str, is_maximised: bool = False) -> list[Section]:
    sign, better = (-1, "Higher") if is_maximised else (1, "Lower")
    methods = list(table["method"].unique())
    index = ["dataset", "missing", "repetition"]
    scores = table.pivot_table(measure, index, "method", sort=False)[methods]
    by_problem = scores.groupby(level=index[:2], sort=False)
    means, deviations = by_problem.mean(), by_problem.std()
    rows = [
        [dataset, f"{missing * 100:g}%", *map(_spread, means.iloc[row], deviations.iloc[row])]
        for row, (dataset, missing) in enumerate(means.index)
    ]
    if len(complete := means.dropna()):
        rows.append(["mean", "", *(_figure(mean) for mean in complete.mean())])
    highest_wins = range(len(rows)) if is_maximised else ()
    if len(complete) and len(methods) > 1:
        rows.append(["mean rank", "", *(f"{rank:.2f}" for rank in mean_ranks(sign * means))])
    caption = f"Mean ± standard deviation over repetitions. {better} is better. Ranks are of the rows' means."
    sections = [Section(f"Test {measure}", ["data", "missing", *methods], rows, caption, highest_wins)]
    if len(methods) > 1:
        tests = [
            [c.first, c.second, f"{c.wins} / {c.ties} / {c.losses}", f"{c.p:.2g}", f"{c.p_holm:.2g}"]
            for c in compare(sign * scores)
        ]
        caption = (
            "Two-sided Wilcoxon signed-rank tests; a pair is one data set, missing rate and repetition. "
            "Splits of one data set share rows, so the p-values are optimistic."
        )
        header = ["method", "against", "wins / ties / losses", "p", "p (Holm)"]
        sections.append(Section(f"Paired tests on {measure}", header, tests, caption))
    return sections


def _spread(mean: float, deviation: float) -> str:
    if pd.isna(mean):
        return ""
    return _figure(mean) if pd.isna(deviation) else f"{_figure(mean)} ± {_figure(deviation, like=mean)}"


def _figure(value: float, like: float | None = None) -> str:
    """To the decimal place that gives three digits of `like`, or of the value itself."""
    size = abs(value if like is None else like)
    return f"{value:.{max(0, 2 - math.floor(math.log10(size))) if 0 < size < math.inf else 0}f}"


def to_markdown(sections: Sequence[Section]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(_as_text, cells)) + " |"

    blocks = []
    for section in sections:
        table = [line(section.header), "|" + " --- |" * len(section.header), *map(line, section.rows)]
        blocks += [
            f"## {_as_text(section.title)}",
            "\n".join(table) if section.header else "",
            section.caption,
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _as_text(cell: str) -> str:
    return re.sub(r"[\\`*<>\[\]|&]|\b_|_\b", lambda match: f"\\{match[0]}", cell)
