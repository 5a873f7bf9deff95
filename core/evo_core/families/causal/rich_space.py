"""The default preset's genomes.

Roles are by far the easiest genes with which to overfit a small table. So genomes start at or near the
plain forward and backward networks, and the fitness charges for each step away from those.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.random import Generator

from evo_core.families.causal.crossval import stack_key
from evo_core.families.causal.dataset import Dataset
from evo_core.families.causal.design import FeatureExpansion
from evo_core.families.causal.effort import LONGEST, CostModel
from evo_core.families.causal.genome import INPUT, OUTPUT, UNUSED, RichGenome
from evo_core.families.causal.settings import DefaultSettings
from evo_core.families.causal.space import ALL_ROLES, CausalSpace, change, draw
from evo_core.families.causal.structure import OPPOSITE, plain_role
from evo_core.genes.kinds import Gene, Pick, Scale
from evo_core.genes.space import MUTATION_TRIES

SMALL_TABLE = 300  # rows
FORWARD_SHARE = 0.85
SIDE_MUTATION = 0.05
ROLE_MUTATION = 0.3
USUAL = {
    "hidden": 32,
    "learning_rate": 0.02,
    "weight_decay": 0.3,
    "sparsity": 0.08,
    "noise": 0.15,
    "steps": 256,
    "dropout": 0.1,
    "activation": "relu",
}
# Two more starts for forward networks: one for sharp effects, one for a smooth function with little noise.
BINNED = USUAL | {
    "hidden": 64,
    "learning_rate": 0.01,
    "steps": 512,
    "noise": 0.0,
    "bins": True,
    "indicators": True,
}
PRECISE = USUAL | {
    "learning_rate": 0.04,
    "weight_decay": 0.003,
    "sparsity": 0.005,
    "noise": 0.0,
    "bins": True,
    "steps": LONGEST,
    "dropout": 0.0,
    "activation": "squareplus",
}


class RichSpace(CausalSpace[RichGenome]):
    def __init__(self, problem: Dataset[DefaultSettings]) -> None:
        settings, design = problem.settings, FeatureExpansion.learn(problem.units, problem.rows)
        genes: dict[str, Gene] = {
            "hidden": Scale(*settings.hidden, "doubling"),
            "learning_rate": Scale(*settings.learning_rate),
            "activation": Pick(settings.activation),
            "steps": Scale(*(settings.steps or (64, LONGEST)), "doubling"),
            "weight_decay": Scale(*settings.weight_decay),
            "sparsity": Scale(*settings.sparsity),
            "noise": Pick(settings.noise),
            "dropout": Pick(settings.dropout),
            "indicators": Pick(settings.indicators if len(design.watched) else (False,)),
            "bins": Pick(settings.bins if len(design.binned) else (False,)),
        }
        super().__init__(problem, RichGenome, genes)
        self.settings, self.effort = settings, CostModel(problem, design)
        if not self.targets:  # every column takes its turn as an output: see completion.py
            self.fixed = INPUT * self.features, ""
        # On a small table the search may fit noise, so the genomes that it began with stay in the running.
        self.hedges = set(self.founders() if self.targets and len(problem.rows) <= SMALL_TABLE else ())

    def build(self, roles: str, sides: str, genes: Mapping[str, Any], rng: Generator) -> RichGenome:
        return self._affordable(super().build(roles, sides, genes, rng))

    def _affordable(self, genome: RichGenome) -> RichGenome:
        changes: dict[str, Any] = {}
        if INPUT not in genome.roles:
            changes = {
                "indicators": False,
                "bins": False,
                "dropout": 0.0,
                "noise": 0.0,
            }  # they would have no effect
        if self.settings.steps is None:
            excess = self.effort.seconds(genome) / self.effort.allowance
            if excess > 1:  # to the next lower of 32, 48, 64, 96, 128, ...
                limit = max(32, int(genome.steps / excess))
                changes["steps"] = limit >> (limit.bit_length() - 2) << (limit.bit_length() - 2)
        return genome.model_copy(update=changes) if changes else genome

    def plain(self) -> RichGenome:
        return self.founders()[0]

    def founders(self) -> Sequence[RichGenome]:
        """The plain network of each allowed direction, with genes that often do well."""
        plain = [(plain_role(side) * self.features, side * self.targets) for side in self.allowed_sides]
        structures = [self.fixed] if self.fixed else plain
        starts = [(each, USUAL) for each in structures] + [(structures[0], BINNED), (structures[0], PRECISE)]
        return [self._founder(roles, sides, wishes) for (roles, sides), wishes in starts]

    def _founder(self, roles: str, sides: str, wishes: Mapping[str, Any]) -> RichGenome:
        genes = {name: gene.nearest(wishes.get(name, gene.middle())) for name, gene in self.genes.items()}
        return self._affordable(RichGenome(roles=roles, sides=sides, **genes))

    def sample_structure(self, rng: Generator) -> tuple[str, str]:
        is_forward = OUTPUT in self.allowed_sides and rng.random() < FORWARD_SHARE
        sides = OUTPUT * self.targets
        while not is_forward and INPUT in self.allowed_sides and self.targets and INPUT not in sides:
            sides = draw(self.allowed_sides, self.targets, rng)
        roles = plain_role(sides) * self.features
        if self.second_objective:  # the front needs every number of columns
            return change(roles, roles[0] + UNUSED, rng.uniform(0.01, 1), rng), sides
        if rng.random() < 0.5:
            return roles, sides
        return change(roles, ALL_ROLES, rng.uniform(0.01, 0.3), rng), sides

    def cross(self, mother: RichGenome, father: RichGenome, rng: Generator) -> RichGenome:
        if mother.sides != father.sides:  # roles mean something only beside their own sides
            father = father.model_copy(update={"roles": mother.roles, "sides": mother.sides})
        return super().cross(mother, father, rng)

    def mutate(self, genome: RichGenome, rng: Generator) -> RichGenome:
        """Generations are few and small, so a child that equals its parent gets further tries."""
        for _ in range(MUTATION_TRIES):
            if (child := super().mutate(genome, rng)) != genome:
                break
        return child

    def mutate_structure(self, genome: RichGenome, rng: Generator) -> tuple[str, str]:
        roles, sides = genome.roles, change(genome.sides, self.allowed_sides, SIDE_MUTATION, rng)
        if plain_role(sides) != plain_role(genome.sides):
            roles = roles.translate(OPPOSITE)
        rate = (1 if self.second_objective else ROLE_MUTATION) / self.features
        return change(roles, ALL_ROLES, rate, rng), sides

    def workload(self, genome: RichGenome) -> tuple[tuple[object, ...], float]:
        return stack_key(genome), self.effort.seconds(genome)

    def shortlist(self, ranked: Sequence[RichGenome]) -> Sequence[int]:
        """An ensemble gains from variety: the best of each broad kind, then of each narrow kind, then any."""
        broad: dict[object, int] = {}
        narrow: dict[object, int] = {}
        for position, genome in enumerate(ranked):
            is_forward = genome.direction == "forward"
            broad.setdefault((genome.activation, genome.bins) if is_forward else None, position)
            narrow.setdefault(stack_key(genome), position)
        hedges = [position for position, genome in enumerate(ranked) if genome in self.hedges]
        chosen = dict.fromkeys([0, *hedges, *broad.values(), *narrow.values(), *range(len(ranked))])
        return sorted(list(chosen)[: self.settings.ensemble])
