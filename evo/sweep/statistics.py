"""Comparing methods over data sets, as Demšar (2006) recommends. Lower scores are better."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import chi2, studentized_range, wilcoxon

from evo_core.types import Floats

LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    """Wilcoxon's two-sided signed-rank test of two methods. Wins and losses are those of the first."""

    first: str
    second: str
    wins: int
    ties: int
    losses: int
    p: float
    p_holm: float


@dataclass(frozen=True)
class CriticalDifference:
    """What a critical-difference diagram shows.

    Args:
        measure: What was ranked.
        methods: Their names, the best first.
        ranks: Their mean ranks, from 1.
        difference: The least gap between two mean ranks that Nemenyi's test finds significant.
        groups: The first and the last position in `methods` of each group that the tests cannot tell apart.
        datasets: How many were ranked.
        p: Of Friedman's test that all methods are alike.
    """

    measure: str
    methods: list[str]
    ranks: list[float]
    difference: float
    groups: list[tuple[int, int]]
    datasets: int
    p: float

    @property
    def title(self) -> str:
        """The diagram's title."""
        return f"Mean rank by test {self.measure}"

    @property
    def caption(self) -> str:
        """How to read the diagram."""
        rule = (
            "A bar joins methods that Nemenyi's test does not tell apart"
            if self.p < LEVEL
            else "No two methods are told apart"
        )
        return (
            f"Over {self.datasets} data sets; 1 is the best. Friedman's test gives p = {self.p:.2g}. "
            f"{rule} at the {LEVEL:.0%} level. The critical difference (CD) is {self.difference:.2f}."
        )


def ranks_of(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the methods' ranks in each complete row. Ties share a rank."""
    return scores.dropna().round(12).rank(axis=1)


def mean_ranks(scores: pd.DataFrame) -> pd.Series:
    """Return each method's mean rank over the complete rows."""
    return ranks_of(scores).mean()


def holm(p_values: Floats) -> Floats:
    """Return p-values adjusted for their number, by Holm's (1979) method."""
    order = np.argsort(p_values, kind="stable")
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(stepped, 1)[np.argsort(order)])


def compare(scores: pd.DataFrame) -> list[Comparison]:
    """Return a test for each pair of methods, on the rows that both have."""
    return compare_gaps({(a, b): scores[a] - scores[b] for a, b in combinations(scores.columns, 2)})


def compare_gaps(gaps: Mapping[tuple[str, str], pd.Series]) -> list[Comparison]:
    """Return a test for each pair of methods."""
    known = [gap.dropna().round(12).to_numpy() for gap in gaps.values()]
    p_values = np.array([wilcoxon(gap[gap != 0]).pvalue if gap.any() else 1.0 for gap in known])
    return [
        Comparison(*pair, int((gap < 0).sum()), int((gap == 0).sum()), int((gap > 0).sum()), p, adjusted)
        for pair, gap, p, adjusted in zip(gaps, known, p_values, holm(p_values), strict=True)
    ]


def critical_difference(scores: pd.DataFrame, measure: str) -> CriticalDifference:
    """Return the outcome of Friedman's test and, if that finds a difference, of Nemenyi's."""
    ranks = ranks_of(scores)
    (n, k), means = ranks.shape, ranks.mean().sort_values(kind="stable")
    centred = ranks.to_numpy() - (k + 1) / 2
    spread = np.square(centred).sum()  # ties lessen it
    p = float(chi2.sf((k - 1) * np.square(centred.sum(axis=0)).sum() / spread, k - 1)) if spread else 1.0
    difference = float(studentized_range.ppf(1 - LEVEL, k, np.inf) * np.sqrt(k * (k + 1) / (12 * n)))
    reach = np.searchsorted(means, means + (difference if p < LEVEL else k)) - 1
    groups = [
        (first, int(last))
        for first, last in enumerate(reach)
        if last > first and (not first or last > reach[first - 1])
    ]
    return CriticalDifference(measure, list(means.index), means.tolist(), difference, groups, n, p)
