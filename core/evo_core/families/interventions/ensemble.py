"""Fitted genomes as base estimators, their mixture, its edge probabilities and its test score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator
from pydantic import JsonValue
from scipy.special import softmax

from evo_core.bundle import Bundle
from evo_core.families.interventions.crf import Crf, fit_crf, is_summable
from evo_core.families.interventions.dag_density import Dags, fit_dags
from evo_core.families.interventions.dag_posterior import Posterior
from evo_core.families.interventions.dataset import Study
from evo_core.families.interventions.layout import Layout
from evo_core.families.interventions.limits import MOST_DAG_VARIABLES
from evo_core.families.interventions.mixture import Mixture, fit_mixture
from evo_core.families.interventions.rows import (
    UNKNOWN,
    Arrays,
    Density,
    Levels,
    Rows,
    Tally,
    baseline_log_prob,
    distinct,
    in_order,
    occurring,
    places_among,
)
from evo_core.families.interventions.settings import Genome, Pooling
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices, Mask

REGIMES_AT_ONCE = 16  # tables are made for each regime asked about
MOST_MEMOS = 8  # tallies of one pooling that may keep what models derive from them


def inputs_of(pooling: Pooling, regimes: Mask) -> Mask:
    """(actions,): those that a model is told of. A conditional one learns nothing of an unseen action."""
    if pooling == "conditional":
        return occurring(regimes)
    return np.full(regimes.shape[1], pooling == "perfect")


class Tallies:
    """Rows to learn from. Their tallies are kept, as every genome with the same pooling needs the same."""

    def __init__(self, rows: Rows, layout: Layout, seed: int) -> None:
        self.rows, self.layout, self.seed = rows, layout, seed
        self.regimes, self._regime = distinct(rows.actions)
        self._tallies: dict[Pooling, list[Tally]] = {}

    def under(self, pooling: Pooling) -> list[Tally]:
        if pooling not in self._tallies:
            told = Rows(self.rows.x, self.rows.actions[:, inputs_of(pooling, self.regimes)])
            parts = [told]
            if pooling == "independent":
                parts = [told[self._regime == index] for index in range(len(self.regimes))]
            self._tallies[pooling] = [Tally.of(part, self.layout.levels) for part in parts]
        return self._tallies[pooling]

    def fit(self, genome: Genome, to_score: bool = False) -> "BaseEstimator":
        def density(tally: Tally) -> Density:
            if genome.kind == "dag":
                return fit_dags(tally, genome, self.layout, self.seed, to_score)
            return fit_crf(tally, genome) if genome.kind == "crf" else fit_mixture(tally, genome, self.seed)

        densities = []
        for index, tally in enumerate(self.under(genome.pooling)):
            densities.append(density(tally))
            if index >= MOST_MEMOS:
                tally.memo.clear()
        return BaseEstimator(genome, self.regimes, densities)


@dataclass(frozen=True, eq=False)
class BaseEstimator:
    """One genome, fitted: its model, and the pooling that decides which rows and actions the model sees."""

    genome: Genome
    regimes: Mask  # (regimes, actions) that it learned from
    densities: Sequence[Density]  # one, or under independent pooling one for each regime

    @cached_property
    def _inputs(self) -> Mask:
        return inputs_of(self.genome.pooling, self.regimes)

    def _density_of(self, actions: Mask) -> Indices:
        if self.genome.pooling == "independent":
            return places_among(actions, self.regimes)
        return np.zeros(len(actions), np.intp)

    def covers(self, actions: Mask) -> Mask:
        """Which rows it has a density for. The other methods take only such rows."""
        return self._density_of(actions) >= 0

    @property
    def is_normalised(self) -> bool:
        return not any(isinstance(each, Crf) and not is_summable(each.levels) for each in self.densities)

    def _batches(self, actions: Mask) -> Iterator[tuple[Density, Indices]]:
        which = self._density_of(actions)
        batch = distinct(actions[:, self._inputs])[1] // REGIMES_AT_ONCE
        for index, part in np.unique(np.column_stack([which, batch]), axis=0):
            yield self.densities[index], np.flatnonzero((which == index) & (batch == part))

    def log_prob(self, rows: Rows, or_pseudo: bool = False) -> Floats:
        """With `or_pseudo`, a CRF that cannot be normalised gives its pseudo-likelihood."""
        unique, places = rows.collapsed()
        logs, is_pseudo = np.empty(len(unique)), or_pseudo and not self.is_normalised
        for density, at in self._batches(unique.actions):
            told = Rows(unique.x[at], unique.actions[at][:, self._inputs])
            if is_pseudo and isinstance(density, Crf):
                logs[at] = density.pseudo_log_prob(told)
            else:
                logs[at] = density.log_prob(told)
        return logs[places]

    def marginals(self, regimes: Mask) -> Floats:
        parts, order = [], []
        for density, at in self._batches(regimes):
            told, places = distinct(regimes[at][:, self._inputs])
            parts.append(density.marginals(told)[places])
            order.append(at)
        return np.concatenate(parts)[np.argsort(np.concatenate(order))]

    def sample(self, regime: Mask, count: int, rng: Generator) -> Indices:
        density = self.densities[int(self._density_of(regime[None])[0])]
        return density.sample(regime[self._inputs], count, rng)

    def without_rows(self) -> Self:
        densities = [each.without_rows() if isinstance(each, Dags) else each for each in self.densities]
        return replace(self, densities=densities)

    def to_bundle(self) -> Bundle:
        own = Bundle({"genome": self.genome.model_dump(mode="json")}, {"regimes": self.regimes})
        return own.holding("densities", [Bundle({}, density.to_arrays()) for density in self.densities])

    @classmethod
    def from_bundle(cls, bundle: Bundle, layout: Layout) -> Self:
        genome, regimes = Genome.model_validate(bundle.meta["genome"]), bundle.arrays["regimes"]

        def density(arrays: Arrays) -> Density:
            if genome.kind == "dag":
                return Dags.from_arrays(arrays, genome, layout)
            return Crf(layout.levels, **arrays) if genome.kind == "crf" else Mixture(layout.levels, **arrays)

        return cls(genome, regimes, [density(part.arrays) for part in bundle.parts("densities")])


TRIED, NEW_COMBINATION, DECLARED_ACTION = range(3)
EM_ROUNDS = 200
LEAST_WEIGHT = 0.02  # below it, a base estimator costs more time than it is worth


def candidates(ranked: Sequence[Genome], most: int) -> Mask:
    """(3, genomes): the best few that can answer for a regime of each novelty."""
    poolings = np.array([genome.pooling for genome in ranked])
    able = np.array([np.ones(len(ranked), bool), poolings != "independent", poolings == "perfect"])
    return np.asarray(able & (able.cumsum(axis=1) <= most))


def stack(held_out: Floats) -> Floats:
    """The weights under which rows with these log-probabilities, (estimators, rows), are likeliest. By EM."""
    chances, weights = softmax(held_out, axis=0), np.full(len(held_out), 1 / len(held_out))
    for _ in range(EM_ROUNDS):
        weights = weights * (chances / (weights[:, None] * chances).sum(axis=0)).mean(axis=1)
    weights[weights < LEAST_WEIGHT] = 0
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A mixture of the finalists' distributions. Its weights depend on how new the regime is."""

    layout: Layout
    estimators: Sequence[BaseEstimator]  # the best genome's first
    weights: Floats  # (3, estimators) for each novelty; all zero where no estimator can answer

    @classmethod
    def of(cls, layout: Layout, estimators: Sequence[BaseEstimator], held_out: Floats, most: int) -> Self:
        weights = np.zeros((3, len(estimators)))
        for novelty, offered in enumerate(candidates([estimator.genome for estimator in estimators], most)):
            if offered.any():
                weights[novelty, offered] = stack(held_out[offered])
        kept = [0, *(np.flatnonzero(weights[:, 1:].any(axis=0)) + 1)]
        return cls(layout, [estimators[at] for at in kept], weights[:, kept])

    def best(self) -> Self:
        return type(self)(self.layout, self.estimators[:1], candidates([self.estimators[0].genome], 1) * 1.0)

    @property
    def tried(self) -> Mask:  # (regimes, actions)
        return self.estimators[0].regimes

    @property
    def declared(self) -> Mask:
        """(actions,): those that no row had, but whose effect follows from the values that they set."""
        is_declared = np.array([action.is_declared for action in self.layout.actions])
        return np.asarray(is_declared & ~self.tried.any(axis=0) & self.weights[DECLARED_ACTION].any())

    @property
    def known(self) -> Mask:  # (actions,)
        return np.asarray(self.tried.any(axis=0) | self.declared)

    def covers(self, actions: Mask) -> Mask:
        """Which rows some estimator answers for. The other methods take only such rows."""
        return np.asarray(self._shares(actions).any(axis=1))

    def _shares(self, actions: Mask) -> Floats:  # (rows, estimators)
        novelty = np.where(places_among(actions, self.tried) < 0, NEW_COMBINATION, TRIED)
        novelty[actions[:, self.declared].any(axis=1)] = DECLARED_ACTION
        return np.asarray(self.weights[novelty])

    def log_prob(self, rows: Rows, or_pseudo: bool = False) -> Floats:
        logs = np.full(len(rows), -np.inf)
        for estimator, share in zip(self.estimators, self._shares(rows.actions).T, strict=True):
            if (at := share > 0).any():
                logs[at] = np.logaddexp(logs[at], np.log(share[at]) + estimator.log_prob(rows[at], or_pseudo))
        return logs

    def marginals(self, regimes: Mask) -> Floats:  # (regimes, units)
        marginals = np.zeros((len(regimes), sum(self.layout.levels)))
        for estimator, share in zip(self.estimators, self._shares(regimes).T, strict=True):
            if (at := share > 0).any():
                marginals[at] += share[at, None] * estimator.marginals(regimes[at])
        return marginals

    def sample(self, regime: Mask, count: int, rng: Generator) -> Indices:  # (count, variables)
        parts = zip(self.estimators, rng.multinomial(count, self._shares(regime[None])[0]), strict=True)
        return rng.permutation(np.vstack([each.sample(regime, part, rng) for each, part in parts if part]))


def graph_source(ranked: Sequence[Genome]) -> Genome | None:
    """The best genome with one graph for all regimes, and if possible one that knows of the actions."""
    dags = [genome for genome in ranked if genome.kind == "dag" and genome.pooling != "independent"]
    return min(dags, key=lambda genome: genome.pooling == "ignore", default=None)


def edge_probabilities(dataset: Study, finalists: Sequence[Genome]) -> Floats:
    """(variables + actions, variables), from the posterior over DAGs, whichever model predicts best.

    A source that the posterior knows nothing of has NaN.
    """
    layout, settings, variables = dataset.layout, dataset.settings, len(dataset.layout.variables)
    edges = np.full((variables + len(layout.actions), variables), np.nan)
    if variables <= MOST_DAG_VARIABLES:
        usual = Genome(
            max_parents=min(Genome().max_parents, settings.max_parents[1]),
            max_actions=settings.max_actions[1],
        )
        genome, tallies = (
            graph_source(finalists) or usual,
            Tallies(dataset.rows, layout, dataset.seed),
        )
        posterior = Posterior.of(tallies.under(genome.pooling)[0], genome, layout.is_target)
        sources = np.append(np.ones(variables, bool), inputs_of(genome.pooling, tallies.regimes))
        edges[sources] = posterior.edges(each_dag_once=settings.edges_over == "dags")
    return edges


def row_losses(ensemble: Ensemble | None, learned: Rows, test: Rows, levels: Levels) -> Floats:
    """Without an ensemble, and in a regime for which it has no answer, the baseline's."""
    logs = baseline_log_prob(learned, test, levels)
    if ensemble is not None:
        covered = ensemble.covers(test.actions)
        with one_blas_thread():
            logs[covered] = ensemble.log_prob(test[covered], or_pseudo=True)
    return -logs


def evaluate(ensemble: Ensemble, learned: Rows, test: Rows) -> dict[str, JsonValue]:
    sections: dict[str, JsonValue] = {"rows": {"search": len(learned), "test": len(test)}}
    if not len(test):
        return sections | {"test": {}, "baseline": {}}
    layout, is_normalised = ensemble.layout, ensemble.estimators[0].is_normalised
    name = "nll" if is_normalised else "pseudo_nll"
    is_target = test.actions @ layout.is_target
    targets = Rows(np.where(is_target, test.x, UNKNOWN), test.actions)[np.flatnonzero(is_target.any(axis=1))]

    losses = {}
    for section, model in {"test": ensemble, "baseline": None, "best_model": ensemble.best()}.items():
        losses[section] = row_losses(model, learned, test, layout.levels)
        measures: dict[str, JsonValue] = {name: float(losses[section].mean())}
        if is_normalised and layout.is_target.any():  # here, predicting a clamped value earns no credit
            given = row_losses(model, learned, targets, layout.levels).sum()
            measures["nll_given_targets"] = float((losses[section].sum() - given) / len(test))
        sections[section] = measures
    regimes, regime = distinct(test.actions)
    means = np.bincount(regime, losses["test"]) / np.bincount(regime)
    sections[f"{name}_by_regime"] = {layout.regime_name(regimes[at]): means[at] for at in in_order(regimes)}
    if (unseen := occurring(test.actions) & ~occurring(learned.actions)).any():
        sections["unseen_actions"] = ", ".join(layout.names_of(unseen))
    return sections
