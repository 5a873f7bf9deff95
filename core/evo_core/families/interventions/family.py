"""Models of interventions as a family: the search space, the trainer and the entry points.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.data.splits import Fold
from evo_core.families.interface import Family, Findings, Fitness, Prepared, Survey
from evo_core.families.interventions.dataset import Study
from evo_core.families.interventions.ensemble import Tallies, candidates, evaluate, graph_source
from evo_core.families.interventions.rows import Rows, baseline_log_prob
from evo_core.families.interventions.settings import (
    PRESETS,
    Genome,
    InterventionsSettings,
    InterventionsTask,
    Kind,
    Pooling,
    active_genes,
)
from evo_core.space.kinds import Gene, Pick, Scale
from evo_core.space.space import GeneSpace
from evo_core.types import Floats

if TYPE_CHECKING:
    from evo_core.families.interventions.model import InterventionsModel
    from evo_core.plots import Topic


KINDS: tuple[Kind, ...] = get_args(Kind)
POOLINGS: tuple[Pooling, ...] = get_args(Pooling)


def genes_of(settings: InterventionsSettings) -> dict[str, Gene]:
    return {
        "kind": Pick(settings.kind),
        "pooling": Pick(settings.pooling),
        "components": Scale(*settings.components, "whole"),
        "gated": Pick(settings.gated),
        "l2": Scale(*settings.l2),
        "action_l2": Scale(*settings.action_l2),
        "edge_l2": Scale(*settings.edge_l2),
        "edge_share": Pick(settings.edge_share),
        "action_edges": Pick(settings.action_edges),
        "ess": Scale(*settings.ess),
        "max_parents": Scale(*settings.max_parents, "whole"),
        "max_actions": Pick(tuple(range(settings.max_actions[1], settings.max_actions[0] - 1, -1))),
        "prior": Pick(settings.prior),
        "average": Pick(settings.average),
    }


class InterventionsSpace(GeneSpace[Genome]):
    def __init__(self, settings: InterventionsSettings) -> None:
        super().__init__(Genome, genes_of(settings))
        self._pairs, self._ensemble = settings.pairs, settings.ensemble

    def build(self, values: Mapping[str, Any]) -> Genome:
        """A gene that was inactive in a parent comes with its default, which the settings may rule out."""
        kind, pooling = max(
            self._pairs, key=lambda pair: (pair[0] == values["kind"], pair[1] == values["pooling"])
        )
        genes = {name: self.genes[name].nearest(values[name]) for name in active_genes(kind, pooling)}
        return Genome(**genes | {"kind": kind, "pooling": pooling})

    def initial_genomes(self) -> Sequence[Genome]:
        return [self.near(**dict(Genome(kind=kind, pooling=pooling))) for kind, pooling in self._pairs]

    def workload(self, genome: Genome) -> tuple[tuple[object, ...], float]:
        """Rough ratios, measured on the Sachs data."""
        cost = {"dag": 0.3 + 2 * genome.average, "crf": 3.0, "mixture": 0.5 + genome.components / 12}
        return (), cost[genome.kind] * (4 if genome.pooling == "independent" else 1)

    def shortlist(self, ranked: Sequence[Genome]) -> Sequence[int]:
        """For a diverse ensemble, only the best genome of each model and pooling."""
        kinds = [(genome.kind, genome.pooling) for genome in ranked]
        firsts = [kinds.index(kind) for kind in dict.fromkeys(kinds)]
        leaders = [ranked[at] for at in firsts]
        is_needed, source = candidates(leaders, self._ensemble).max(axis=0), graph_source(leaders)
        return [at for at, needed in zip(firsts, is_needed, strict=True) if needed or ranked[at] == source]

    def survey(self, population: Sequence[Genome]) -> Survey:
        traits = {
            "kinds": [sum(genome.kind == kind for genome in population) for kind in KINDS],
            "poolings": [sum(genome.pooling == pooling for genome in population) for pooling in POOLINGS],
        }
        return Survey(diversity=super().survey(population).diversity, traits=traits)

    def describe(self, genome: Genome) -> dict[str, JsonValue]:
        return {"model": genome.model_name, "pooling": genome.pooling, "settings": genome.settings_text}


class InterventionsTrainer:
    """A genome's fitness is its mean negative log-likelihood on validation rows."""

    def __init__(self, dataset: Study) -> None:
        self.dataset = dataset
        self._folds = self._opened(dataset.folds())

    def score(self, genomes: Sequence[Genome]) -> list[Fitness]:
        return [-float(self._held_out(genome, self._folds).mean()) for genome in genomes]

    def fit(self, genomes: Sequence[Genome]) -> list[Bundle | None]:
        """Train on all rows, with predictions on the final folds for the ensemble's weights."""
        dataset, folds = self.dataset, self._opened(self.dataset.folds(final=True))
        tallies = Tallies(dataset.rows, dataset.layout, dataset.seed)
        bundles: list[Bundle | None] = []
        for genome in genomes:
            fitted = tallies.fit(genome)
            own = (fitted if dataset.settings.keep_rows else fitted.without_rows()).to_bundle()
            bundles.append(Bundle(own.meta, {**own.arrays, "held_out": self._held_out(genome, folds)}))
        return bundles

    def _opened(self, folds: Sequence[Fold]) -> list[tuple[Tallies, Rows]]:
        rows, layout, seed = self.dataset.rows, self.dataset.layout, self.dataset.seed
        return [(Tallies(rows[fold.train], layout, seed), rows[fold.validation]) for fold in folds]

    def _held_out(self, genome: Genome, folds: Sequence[tuple[Tallies, Rows]]) -> Floats:
        """The log-probability of each validation row of each fold."""
        parts, levels = [], self.dataset.layout.levels
        for tallies, validation in folds:
            estimator, logs = tallies.fit(genome, to_score=True), np.empty(len(validation))
            covered = estimator.covers(validation.actions)
            logs[covered] = estimator.log_prob(validation[covered], or_pseudo=True)
            if not covered.all():  # all of a rare regime's rows may lie in this fold
                logs[~covered] = baseline_log_prob(tallies.rows, validation[~covered], levels)
            parts.append(logs)
        return np.concatenate(parts)


class InterventionsFamily(Family):
    presets = PRESETS

    def prepare(self, task: InterventionsTask, given: object = None) -> Prepared:
        from evo_core.families.interventions.preparation import prepare

        return prepare(task, given)

    def space(self, search: Bundle) -> InterventionsSpace:
        return InterventionsSpace(Study.from_bundle(search).settings)

    def trainer(self, search: Bundle) -> InterventionsTrainer:
        return InterventionsTrainer(Study.from_bundle(search))

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> InterventionsModel:
        from evo_core.families.interventions.model import InterventionsModel

        return InterventionsModel.assemble(Study.from_bundle(search), fitted)

    def assess(self, model: InterventionsModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        return evaluate(model.ensemble, Rows.from_arrays(search.arrays), Rows.from_arrays(test.arrays))

    def load(self, model: Bundle) -> InterventionsModel:
        from evo_core.families.interventions.model import InterventionsModel

        return InterventionsModel.from_bundle(model)

    def plots(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.families.interventions.plots import topics

        return topics(findings)
