"""The final model: the distribution of the measurements under any regime, and a graph."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd

from evo_core.bundle import Bundle
from evo_core.data.parse import parse_rows
from evo_core.errors import DataWarning, UserError, listed
from evo_core.families.interface import Model
from evo_core.families.interventions.dataset import Study
from evo_core.families.interventions.ensemble import BaseEstimator, Ensemble, edge_probabilities
from evo_core.families.interventions.layout import Layout, Variable
from evo_core.families.interventions.limits import MAX_CODED_CELLS, MOST_DAG_VARIABLES
from evo_core.families.interventions.reading import code_rows, read_actions, with_header
from evo_core.families.interventions.rows import Rows, by_variable, distinct
from evo_core.io.cells import Origin
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class InterventionsModel(Model):
    ensemble: Ensemble
    edges: Floats  # (variables + actions, variables)

    @property
    def layout(self) -> Layout:
        return self.ensemble.layout

    @classmethod
    def assemble(cls, dataset: Study, fitted: Sequence[Bundle]) -> Self:
        estimators = [BaseEstimator.from_bundle(bundle, dataset.layout) for bundle in fitted]
        held_out = np.array([bundle.arrays["held_out"] for bundle in fitted])
        with one_blas_thread():
            edges = edge_probabilities(dataset, [estimator.genome for estimator in estimators])
        return cls(Ensemble.of(dataset.layout, estimators, held_out, dataset.settings.ensemble), edges)

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row per row of actions: each measurement's likeliest level, then `p_<measurement>=<level>`."""
        _warn(Origin.of(table).notes)
        regimes, regime = distinct(self._actions(with_header(table, self.layout))[0])
        with one_blas_thread():
            marginals = self.ensemble.marginals(regimes)
        variables, likeliest = self.layout.variables, {}
        for variable, chances in zip(variables, by_variable(marginals, self.layout.levels), strict=True):
            level = chances[:, : len(variable.labels) - variable.has_unknown].argmax(axis=1)
            likeliest[variable.name] = np.array(variable.labels, object)[level]
        names = [f"p_{variable.name}={label}" for variable in variables for label in variable.labels]
        answers = pd.concat([pd.DataFrame(likeliest), pd.DataFrame(marginals, columns=names)], axis=1)
        return answers.iloc[regime].set_axis(table.index)

    def log_prob(self, table: pd.DataFrame) -> pd.Series:
        table = with_header(table, self.layout)
        actions = self._actions(table)[0]
        values, notes = parse_rows(table, [variable.column for variable in self.layout.variables])
        x, remarks = code_rows(self.layout.variables, values)
        _warn([*notes, *remarks])
        with one_blas_thread():
            return pd.Series(self.ensemble.log_prob(Rows(x, actions)), table.index, name="log_prob")

    def sample(self, table: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
        """Each row's actions `count` times, with measurements drawn for them."""
        most = MAX_CODED_CELLS // (sum(self.layout.levels) * max(1, len(table)))
        if not isinstance(count, Integral) or not 1 <= count <= most:
            raise UserError(f"For these rows, n is a whole number from 1 to {most:,}, not {count!r}.")
        table = with_header(table, self.layout)
        actions, positions = self._actions(table)
        regimes, regime = distinct(actions)
        x, rng = np.empty((len(table) * count, len(self.layout.levels)), np.intp), stream(int(seed), "sample")
        with one_blas_thread():
            for index, each in enumerate(regimes):
                at = np.repeat(regime == index, count)
                x[at] = self.ensemble.sample(each, int(at.sum()), rng)
        asked = table.iloc[np.repeat(np.arange(len(table)), count), positions].reset_index(drop=True)
        drawn = {
            each.name: _cells(each, levels) for each, levels in zip(self.layout.variables, x.T, strict=True)
        }
        return pd.concat([asked, pd.DataFrame(drawn)], axis=1)

    def edge_probabilities(self) -> pd.DataFrame:
        names = [variable.name for variable in self.layout.variables]
        if len(names) > MOST_DAG_VARIABLES:
            raise UserError(
                f"Edge probabilities take at most {MOST_DAG_VARIABLES} measurements, and this model has "
                f"{len(names)}. Run again with some in data.drop."
            )
        return pd.DataFrame(self.edges, [*names, *self.layout.action_labels], names).dropna()

    def best(self) -> Self:
        return replace(self, ensemble=self.ensemble.best())

    def _actions(self, table: pd.DataFrame) -> tuple[Mask, list[int]]:
        actions, positions = read_actions(table, self.layout)
        if unseen := self.layout.names_of(actions.any(axis=0) & ~self.ensemble.known):
            raise UserError(
                f"The action {listed(unseen)} was never seen in a training row. To predict it, run again "
                "with rows that have it, or with perfect pooling and the values that it sets in data.acts_on."
            )
        if len(new := actions[~self.ensemble.covers(actions)]):
            raise UserError(
                f"The regime {self.layout.regime_name(new[0])!r} was never tried, and independent pooling "
                "has no answer for it. That takes the whole ensemble of a run with conditional pooling."
            )
        return actions, positions

    def to_bundle(self) -> Bundle:
        arrays = {"weights": self.ensemble.weights, "edges": self.edges}
        own = Bundle({"layout": self.layout.model_dump(mode="json")}, arrays)
        return own.holding("members", [estimator.to_bundle() for estimator in self.ensemble.estimators])

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        layout = Layout.model_validate(bundle.meta["layout"])
        estimators = [BaseEstimator.from_bundle(part, layout) for part in bundle.parts("members")]
        return cls(Ensemble(layout, estimators, bundle.arrays["weights"]), bundle.arrays["edges"])


def _cells(variable: Variable, levels: Indices) -> pd.Series:
    """As a table would hold them: a bin is its median, and the unknown level is missing."""
    spelt = pd.Series(variable.values or variable.column.categories)
    return spelt.reindex(levels).reset_index(drop=True)


def _warn(notes: Sequence[str]) -> None:
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=4)
