"""The genomes of one problem."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from pydantic import JsonValue

from evo_core.families.interface import Survey
from evo_core.families.interventions.ensemble import candidates
from evo_core.families.interventions.genome import Genome, Kind, Pooling, active_genes
from evo_core.families.interventions.graph import graph_source
from evo_core.families.interventions.settings import InterventionsSettings
from evo_core.genes.kinds import Gene, Pick, Scale
from evo_core.genes.space import GeneSpace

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
        """A gene that was idle in a parent comes with its default, which the settings may rule out."""
        kind, pooling = max(
            self._pairs, key=lambda pair: (pair[0] == values["kind"], pair[1] == values["pooling"])
        )
        genes = {name: self.genes[name].nearest(values[name]) for name in active_genes(kind, pooling)}
        return Genome(**genes | {"kind": kind, "pooling": pooling})

    def founders(self) -> Sequence[Genome]:
        return [self.near(**dict(Genome(kind=kind, pooling=pooling))) for kind, pooling in self._pairs]

    def workload(self, genome: Genome) -> tuple[tuple[object, ...], float]:
        """Rough ratios, measured on the Sachs data."""
        cost = {"dag": 0.3 + 2 * genome.average, "crf": 3.0, "mixture": 0.5 + genome.components / 12}
        return (), cost[genome.kind] * (4 if genome.pooling == "independent" else 1)

    def shortlist(self, ranked: Sequence[Genome]) -> Sequence[int]:
        """Since variety pays, only the best genome of each model and pooling."""
        firsts: dict[tuple[str, str], int] = {}
        for position, genome in enumerate(ranked):
            firsts.setdefault((genome.kind, genome.pooling), position)
        leaders = [ranked[position] for position in firsts.values()]
        is_needed = candidates(leaders, self._ensemble).max(axis=0)
        source = graph_source(leaders)
        return [
            at
            for at, needed in zip(firsts.values(), is_needed, strict=True)
            if needed or ranked[at] == source
        ]

    def survey(self, population: Sequence[Genome]) -> Survey:
        traits = {
            "kinds": [sum(genome.kind == kind for genome in population) for kind in KINDS],
            "poolings": [sum(genome.pooling == pooling for genome in population) for pooling in POOLINGS],
        }
        return Survey(diversity=super().survey(population).diversity, traits=traits)

    def describe(self, genome: Genome) -> dict[str, JsonValue]:
        return {"model": genome.model_name, "pooling": genome.pooling, "settings": genome.settings_text}
