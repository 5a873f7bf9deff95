"""A sweep's results as a few small tables, and those as Markdown.

The unit of every rank and test is the data set. Its repetitions and missing rates share rows, so they are
averaged first (Demšar, 2006).
"""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import pandas as pd

from evo.sweep.results import HOLDOUTS, KEYS, measures_of
from evo.sweep.statistics import CriticalDifference, compare_gaps, critical_difference, mean_ranks
from evo_core.errors import suggest
from evo_core.tabular.metrics import find_measure

FEWEST_DATASETS = 6  # with which Wilcoxon's two-sided p can fall below 0.05
FAILED = "Failed cells"
COSTS = {  # each column's title, and the factor to its unit
    "cpu_seconds": ("CPU time (s)", 1),
    "predict_seconds_per_row": ("1,000 predictions (ms)", 1e6),
    "model_bytes": ("model (kB)", 1e-3),
}


@dataclass(frozen=True)
class Section:
    """A table of text or, without a header, a notice."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    marked: Collection[tuple[int, int]] = ()  # the row and the column of each best figure


class _Scores:
    """One measure of the finished cells, with a row for each data set, missing rate and repetition."""

    def __init__(self, table: pd.DataFrame, measure: str, is_maximised: bool) -> None:
        self.measure, self.sign = measure, -1 if is_maximised else 1
        self.methods = list(table["method"].unique())
        index = ["dataset", "missing", "repetition"]
        self.values = table.pivot_table(measure, index, "method", sort=False)[self.methods]
        # A table that has no fingerprints at all comes from a caller who made the splits.
        table = table.assign(split=table.get("split", ""))
        if find_measure(measure).is_of_positive and "positive" in table:
            table["split"] = table["split"].astype("string") + table["positive"].astype("string").fillna("")
        splits = table.pivot(index=index, columns="method")
        self._splits = splits["split"].reindex(self.values.index).astype("string")

    def unmatched(self, first: str, second: str) -> int:
        """How many of the cells that both have finished are not known to share their split."""
        both = pd.DataFrame(self._splits[self.values[[first, second]].notna().all(axis=1)])
        return int(both[first].ne(both[second]).fillna(True).sum())

    def comparable(self) -> list[str]:
        """The largest group of methods that share their splits."""
        groups: list[list[str]] = []
        for method in self.methods:
            group = next((g for g in groups if not any(self.unmatched(method, other) for other in g)), None)
            if group is None:
                groups.append(group := [])
            group.append(method)
        return max(groups, key=len)

    def by_dataset(self, methods: Sequence[str]) -> pd.DataFrame:
        """Means over the cells that all these methods have finished, of which lower is better."""
        return self.sign * self.values[list(methods)].dropna().groupby(level="dataset", sort=False).mean()

    def gaps(self, first: str, second: str) -> pd.Series:
        means = self.by_dataset([first, second])
        size = means.abs().mean(axis=1).replace(0, 1) if find_measure(self.measure).has_units else 1
        return (means[first] - means[second]) / size


def summarise(table: pd.DataFrame, measure: str | None, maximised: Collection[str] = ()) -> list[Section]:
    """Return the means and the tests for each measure that is compared, and what is left out of them."""
    measures, sections = measures_of(table), []
    if measure and measures and measure not in measures:
        sections.append(Section(f"No cell has the measure {measure!r}", [], [], suggest(measure, measures)))
    for name, cells in _by_measure(table, measure):
        is_maximised = find_measure(name, maximised).is_maximised
        sections += compare_methods(cells, name, is_maximised)
        sections += [*_holdouts(cells, name, is_maximised), *_costs(cells, name)]
    if len(failed := table[table["status"] == "failed"]):
        rows = [[str(cell) for cell in row] for row in failed[[*KEYS, "cause"]].itertuples(index=False)]
        sections.append(Section(FAILED, [*KEYS, "cause"], rows))
    if pending := int((table["status"] == "pending").sum()):
        sections.append(Section("Unfinished", [], [], f"{pending} of {len(table)} cells are left out."))
    return sections


def critical_differences(
    table: pd.DataFrame, measure: str | None, maximised: Collection[str] = ()
) -> list[CriticalDifference]:
    """Return a diagram for each measure on which two or more methods share two or more data sets."""
    diagrams = []
    for name, cells in _by_measure(table, measure):
        scores = _Scores(cells, name, find_measure(name, maximised).is_maximised)
        if min((means := scores.by_dataset(scores.comparable())).shape) > 1:
            diagrams.append(critical_difference(means, name))
    return diagrams


def compare_methods(table: pd.DataFrame, measure: str, is_maximised: bool = False) -> list[Section]:
    """Return the table of means and, with several methods, that of the paired tests."""
    scores = _Scores(table, measure, is_maximised)
    return [_means(scores), *([_tests(scores)] if len(scores.methods) > 1 else [])]


def _holdouts(cells: pd.DataFrame, measure: str, is_maximised: bool) -> Iterator[Section]:
    for kind, rows in HOLDOUTS.items():
        if (column := f"{kind}.{measure}") in cells and (has_it := cells[column].notna()).any():
            means = _means(_Scores(cells[has_it].assign(**{measure: cells[column]}), measure, is_maximised))
            caption = f"If the model will meet {rows}, this is the score to expect. {means.caption}"
            yield replace(means, title=f"Test {measure} on {rows}", caption=caption)


def _costs(cells: pd.DataFrame, measure: str) -> Iterator[Section]:
    if "cpu_seconds" not in cells or cells["cpu_seconds"].isna().all():
        return
    scaled = cells[[measure, *COSTS]].astype(float) * [1, *(factor for _, factor in COSTS.values())]
    means = scaled.groupby([cells["dataset"], cells["method"]], sort=False).mean()
    rows = [
        [*names, *("" if pd.isna(mean) else _figure(mean) for mean in figures)]
        for names, *figures in means.itertuples()
    ]
    header = ["data", "method", measure, *(title for title, _ in COSTS.values())]
    caption = "Means over missing rates and repetitions. The CPU time covers the search and the final fit."
    yield Section(f"Cost beside {measure}", header, rows, caption)


def _by_measure(table: pd.DataFrame, preferred: str | None) -> Iterator[tuple[str, pd.DataFrame]]:
    left = table[table["status"] == "finished"]
    for name in sorted(measures_of(table), key=lambda name: name != preferred):
        if (has_it := left[name].notna()).any():
            yield name, left[has_it]
        left = left[~has_it]


def _means(scores: _Scores) -> Section:
    by_problem = scores.values.groupby(level=["dataset", "missing"], sort=False)
    means, deviations = by_problem.mean(), by_problem.std()
    rows = [
        [dataset, f"{missing * 100:g}%", *map(_spread, means.iloc[row], deviations.iloc[row])]
        for row, (dataset, missing) in enumerate(means.index)
    ]
    if len(complete := means.dropna()):
        rows.append(["mean", "", *(_figure(mean) for mean in complete.mean())])
    signs, comparable = [scores.sign] * len(rows), scores.comparable()
    better = "Lower" if scores.sign > 0 else "Higher"
    caption = f"Mean ± standard deviation over repetitions. {better} is better."
    if len(comparable) > 1 and len(by_dataset := scores.by_dataset(comparable)):
        ranks = mean_ranks(by_dataset)
        rows.append(["mean rank", "", *(f"{ranks[m]:.2f}" if m in ranks else "" for m in scores.methods)])
        signs.append(1)
        caption += " Ranks are of each data set's mean."
    if others := [method for method in scores.methods if method not in comparable]:
        caption += f" Not ranked, for other test rows, blanked cells or positive class: {', '.join(others)}."
    marked: set[tuple[int, int]] = set()
    for at, (row, sign) in enumerate(zip(rows, signs, strict=True)):
        columns = (2 + scores.methods.index(method) for method in comparable)
        shown = {column: sign * float(row[column].split()[0]) for column in columns if row[column]}
        marked |= {(at, c) for c, mean in shown.items() if len(shown) > 1 and mean == min(shown.values())}
    header = ["data", "missing", *scores.methods]
    return Section(f"Test {scores.measure}", header, rows, caption, marked)


def _tests(scores: _Scores) -> Section:
    unmatched = {pair: scores.unmatched(*pair) for pair in combinations(scores.methods, 2)}
    gaps = {pair: scores.gaps(*pair) for pair, count in unmatched.items() if not count}
    rows = []
    for c in compare_gaps(gaps):
        p_values = [f"{p:.2g}" if c.wins + c.ties + c.losses > 1 else "" for p in (c.p, c.p_holm)]
        rows.append([c.first, c.second, f"{c.wins} / {c.ties} / {c.losses}", *p_values])
    rows += [[*pair, "not paired", "", ""] for pair, count in unmatched.items() if count]
    sentences, most = [], max(map(len, gaps.values()), default=0)
    if gaps:
        kind = "relative differences" if find_measure(scores.measure).has_units else "differences"
        sentences.append(
            f"Two-sided Wilcoxon signed-rank tests of the {kind} over data sets. Each data set counts once, "
            "with its mean over missing rates and repetitions."
        )
    if gaps and most < FEWEST_DATASETS:
        sentences.append(
            f"A test needs 2 data sets, and {FEWEST_DATASETS} to reach p < 0.05; this sweep has {most}."
        )
    if any(unmatched.values()):
        sentences.append(
            "Not paired: the test is refused, since the two methods were not scored on the same test "
            "rows, blanked cells and positive class, or a family split the data itself."
        )
    header = ["method", "against", "wins / ties / losses", "p", "p (Holm)"]
    return Section(f"Paired tests on {scores.measure}", header, rows, " ".join(sentences))


def _spread(mean: float, deviation: float) -> str:
    if pd.isna(mean):
        return ""
    return _figure(mean) if pd.isna(deviation) else f"{_figure(mean)} ± {_figure(deviation, like=mean)}"


def _figure(value: float, like: float | None = None) -> str:
    """To the decimal place that gives three digits of `like`, or of the value itself."""
    size = abs(value if like is None else like)
    return f"{value:.{max(0, 2 - math.floor(math.log10(size))) if 0 < size < math.inf else 0}f}"


def to_markdown(sections: Sequence[Section]) -> str:
    """Return tables as Markdown, in which users' names stay text."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(_as_text, cells)) + " |"

    blocks = []
    for section in sections:
        table = [line(section.header), "|" + " --- |" * len(section.header), *map(line, section.rows)]
        blocks += [
            f"## {_as_text(section.title)}",
            "\n".join(table) if section.header else "",
            _as_text(section.caption),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _as_text(cell: str) -> str:
    return re.sub(r"[\\`*>\[\]|&]|<(?! )|\b_|_\b", lambda match: f"\\{match[0]}", cell)
