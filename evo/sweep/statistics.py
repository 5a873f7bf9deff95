"""Comparing methods on paired scores, as recommended by Demšar (2006). Lower scores are better."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from evo_core.types import Floats


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    wins: int  # of the first
    ties: int
    losses: int
    p: float
    p_holm: float


def mean_ranks(scores: pd.DataFrame) -> pd.Series:
    """`scores` has a row per problem and a column per method. Only complete rows count; ties share a rank."""
    return scores.dropna().round(12).rank(axis=1).mean()


def holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values, kind="stable")
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(stepped, 1)[np.argsort(order)])


def compare(scores: pd.DataFrame) -> list[Comparison]:
    """Wilcoxon's two-sided signed-rank test for each pair of columns, on the rows that both have."""
    pairs = list(combinations(scores.columns, 2))
    gaps = [(scores[first] - scores[second]).dropna().round(12).to_numpy() for first, second in pairs]
    p_values = np.array([wilcoxon(gap[gap != 0]).pvalue if gap.any() else 1.0 for gap in gaps])
    return [
        Comparison(*pair, int((gap < 0).sum()), int((gap == 0).sum()), int((gap > 0).sum()), p, adjusted)
        for pair, gap, p, adjusted in zip(pairs, gaps, p_values, holm(p_values), strict=True)
    ]
