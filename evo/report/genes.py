"""The genes of a search's trials against their loss, and which of them mattered."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evo.search.trials import Trial
from evo_core.errors import number
from evo_core.plots import Axis
from evo_core.types import Floats

MOST_CATEGORIES = 10
MOST_GENES, MOST_TRIALS = 100, 2000
LEAST_TRIALS = 20  # to tell which genes mattered
LEAST_EXPLAINED = 0.1  # of the order of the losses; with less, no gene stands out
FOLDS, TREES, SHUFFLES = 4, 24, 3


@dataclass(frozen=True)
class Gene:
    """A gene's value in each trial."""

    axis: Axis
    values: Floats  # (trials,) a number or a category's place; NaN where it is inactive, -inf for None


def varied_genes(trials: Sequence[Trial]) -> list[Gene]:
    """Return the genes that took more than one value, in the genome's order."""
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    for at, trial in enumerate(trials):
        for name, value in trial.genes.items():
            columns[name][at] = value
    return _varied(columns, len(trials))


def _varied(columns: Mapping[str, dict[int, Any]], trials: int) -> list[Gene]:
    varied = [(name, column) for name, column in columns.items() if len(set(map(repr, column.values()))) > 1]
    return [_gene(name, column, trials) for name, column in varied[:MOST_GENES]]


def _gene(name: str, column: dict[int, Any], trials: int) -> Gene:
    values, known = np.full(trials, np.nan), [value for value in column.values() if value is not None]
    is_numeric = all(type(value) in (int, float) for value in known)
    if is_numeric and (len(known) == len(column) or len(set(known)) >= MOST_CATEGORIES):
        values[list(column)] = [-np.inf if value is None else value for value in column.values()]
        is_count = all(type(value) is int for value in known) and max(known) < 30 * max(min(known), 1)
        return Gene(Axis(name, "count" if is_count else "magnitude"), values)
    labels = {at: number(value) for at, value in column.items()}
    counts = Counter(labels.values())
    common = counts.most_common(None if len(counts) <= MOST_CATEGORIES else MOST_CATEGORIES - 1)
    places = {label: at for at, label in enumerate(sorted(dict(common), key=lambda text: (len(text), text)))}
    values[list(labels)] = [places.get(label, len(places)) for label in labels.values()]
    return Gene(Axis(name, categories=[*places, *["(others)"] * (len(counts) > len(places))]), values)


def gene_importances(genes: pd.DataFrame, fitness: Sequence[float]) -> "pd.Series[float]":
    """Return the `importances` of a table's columns, the largest first, or none if none stands out."""
    columns = {str(name): column.dropna() for name, column in genes.reset_index(drop=True).items()}
    cells = {name: dict(zip(column.index, column.tolist(), strict=True)) for name, column in columns.items()}
    if len(genes) < LEAST_TRIALS or not (varied := _varied(cells, len(genes))):
        return pd.Series(dtype=float)
    shares, explained = importances(varied, np.where(np.isfinite(fitness), fitness, np.inf))
    found = pd.Series(shares, [gene.axis.label for gene in varied]).sort_values(
        ascending=False, kind="stable"
    )
    return found if explained >= LEAST_EXPLAINED else found[:0]


def importances(genes: Sequence[Gene], losses: Floats) -> tuple[Floats, float]:
    """Return each gene's permutation importance (Breiman, 2001) to a forest that predicts the loss's rank.

    Returns:
        The genes' shares of the whole, and the share of the ranks' variance that the forest explains. Both
        are measured on trials that it was not fitted to.
    """
    from sklearn.ensemble import ExtraTreesRegressor

    rng = np.random.default_rng(0)
    sample = np.sort(rng.permutation(len(losses))[:MOST_TRIALS]) if len(losses) > MOST_TRIALS else slice(None)
    table, losses = pd.DataFrame({at: gene.values for at, gene in enumerate(genes)}), losses[sample]
    x = table.rank().iloc[sample].to_numpy(np.float32, copy=True)
    for column in x.T:  # or an inactive gene would take the credit of the one that switches it off
        is_inactive = np.isnan(column)
        column[is_inactive] = 0 if is_inactive.all() else rng.choice(column[~is_inactive], is_inactive.sum())
    y, folds = pd.Series(losses).rank().to_numpy(float), rng.permutation(len(losses)) % FOLDS
    errors = np.zeros(1 + len(genes))  # as they are, and then with each gene shuffled
    for fold in range(FOLDS):
        is_held = folds == fold
        forest = ExtraTreesRegressor(TREES, min_samples_leaf=2, random_state=fold).fit(
            x[~is_held], y[~is_held]
        )
        held = np.tile(x[is_held], (len(errors), SHUFFLES, 1))  # (1 + genes, held trials × shuffles, genes)
        for at in range(len(genes)):
            held[1 + at, :, at] = rng.choice(x[:, at], held.shape[1])
        predicted = forest.predict(held.reshape(-1, len(genes))).reshape(len(errors), -1)
        errors += np.square(predicted - np.tile(y[is_held], SHUFFLES)).sum(axis=1) / SHUFFLES
    rises = np.maximum(errors[1:] - errors[0], 0)
    return rises / (rises.sum() or 1), float(1 - errors[0] / (len(y) * y.var())) if y.var() else 0.0
