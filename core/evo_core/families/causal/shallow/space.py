"""The genomes of the shallow preset, and their cost.

Roles are by far the easiest genes with which to overfit a small table. So genomes start at or near the
plain forward and backward networks, and the fitness charges for each step away from those.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.random import Generator

from evo_core.families.causal.roles import INPUT, OPPOSITE, OUTPUT, UNUSED, plain_role
from evo_core.families.causal.shallow.estimator import FeatureExpansion
from evo_core.families.causal.shallow.settings import ShallowGenome, ShallowSettings
from evo_core.families.causal.shallow.training import stack_key
from evo_core.families.causal.space import ALL_ROLES, CausalSpace, change, draw
from evo_core.space.kinds import Pick, Scale
from evo_core.space.space import MUTATION_TRIES
from evo_core.tabular.cost import CostModel
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.ensemble import shortlist

LONGEST = 4096  # steps
SECONDS_PER_GENOME = 0.14  # at 1,000 rows, on a nominal core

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


def shallow_genes(settings: ShallowSettings) -> dict[str, Scale | Pick]:
    """How each gene but the roles varies."""
    return {
        "hidden": Scale(*settings.hidden, "doubling"),
        "learning_rate": Scale(*settings.learning_rate),
        "activation": Pick(settings.activation),
        "steps": Scale(*(settings.steps or (64, LONGEST)), "doubling"),
        "weight_decay": Scale(*settings.weight_decay),
        "sparsity": Scale(*settings.sparsity),
        "noise": Pick(settings.noise),
        "dropout": Pick(settings.dropout),
        "indicators": Pick(settings.indicators),
        "bins": Pick(settings.bins),
    }


class ShallowCost(CostModel[ShallowGenome]):
    """The time that the stacked kernel takes."""

    def __init__(self, dataset: Dataset[ShallowSettings], expansion: FeatureExpansion) -> None:
        encoded, settings = dataset.encoded, dataset.settings
        self.replicas = settings.folds or 1
        self.batch_size = settings.batch_size or 32
        self.target_units = int(encoded.is_target.sum())
        self.feature_units = len(encoded.owners) - self.target_units
        self.indicators, self.bins = len(expansion.watched), len(expansion.binned) + len(expansion.tailed)
        super().__init__(SECONDS_PER_GENOME, len(dataset.rows), self.feature_units)

    def seconds(self, genome: ShallowGenome) -> float:
        """A rough fit to measured times."""
        extras = genome.indicators * self.indicators + genome.bins * self.bins
        inputs = (INPUT in genome.roles) * (self.feature_units + extras) + (
            INPUT in genome.sides
        ) * self.target_units
        outputs = (OUTPUT in genome.roles) * self.feature_units + (OUTPUT in genome.sides) * self.target_units
        per_row = genome.hidden * (0.07 * inputs + 0.1 * outputs + 1.8) + 1.5 * inputs + 2 * outputs
        nanoseconds = self.batch_size * per_row + 2.5 * genome.hidden * (inputs + outputs)
        return genome.steps * (30_000 + self.replicas * nanoseconds) * 1e-9


class ShallowSpace(CausalSpace[ShallowGenome]):
    """The shallow genomes that a dataset's settings allow and its cost model affords."""

    def __init__(self, dataset: Dataset[ShallowSettings]) -> None:
        settings, expansion = dataset.settings, FeatureExpansion.learn(dataset.encoded, dataset.rows)
        genes = shallow_genes(settings)
        genes |= {} if len(expansion.watched) else {"indicators": Pick((False,))}
        genes |= {} if len(expansion.binned) else {"bins": Pick((False,))}
        super().__init__(dataset, ShallowGenome, genes)
        self.settings, self.cost = settings, ShallowCost(dataset, expansion)
        if not self.targets:  # every column takes its turn as an output: see completion.py
            self.fixed = INPUT * self.features, ""
        # On a small table the search may fit noise, so the genomes that it began with stay in the running.
        self.baselines = set(
            self.initial_genomes() if self.targets and len(dataset.rows) <= SMALL_TABLE else ()
        )

    def build(self, roles: str, sides: str, genes: Mapping[str, Any], rng: Generator) -> ShallowGenome:
        return self._affordable(super().build(roles, sides, genes, rng))

    def _affordable(self, genome: ShallowGenome) -> ShallowGenome:
        changes: dict[str, Any] = {}
        if INPUT not in genome.roles:  # these genes would have no effect
            changes = {"indicators": False, "bins": False, "dropout": 0.0, "noise": 0.0}
        if self.settings.steps is None:
            excess = self.cost.excess(genome)
            if excess > 1:  # to the next lower of 32, 48, 64, 96, 128, ...
                limit = max(32, int(genome.steps / excess))
                changes["steps"] = limit >> (limit.bit_length() - 2) << (limit.bit_length() - 2)
        return genome.model_copy(update=changes) if changes else genome

    def plain(self) -> ShallowGenome:
        return self.initial_genomes()[0]

    def initial_genomes(self) -> Sequence[ShallowGenome]:
        """The plain network of each allowed direction, with genes that often do well."""
        plain = [(plain_role(side) * self.features, side * self.targets) for side in self.allowed_sides]
        structures = [self.fixed] if self.fixed else plain
        starts = [(each, USUAL) for each in structures] + [(structures[0], BINNED), (structures[0], PRECISE)]
        return [self._initial(roles, sides, wishes) for (roles, sides), wishes in starts]

    def _initial(self, roles: str, sides: str, wishes: Mapping[str, Any]) -> ShallowGenome:
        genes = {name: gene.nearest(wishes.get(name, gene.middle())) for name, gene in self.genes.items()}
        return self._affordable(ShallowGenome(roles=roles, sides=sides, **genes))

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

    def cross(self, mother: ShallowGenome, father: ShallowGenome, rng: Generator) -> ShallowGenome:
        if mother.sides != father.sides:  # roles mean something only beside their own sides
            father = father.model_copy(update={"roles": mother.roles, "sides": mother.sides})
        return super().cross(mother, father, rng)

    def mutate(self, genome: ShallowGenome, rng: Generator) -> ShallowGenome:
        """Generations are few and small, so a child that equals its parent gets further tries."""
        for _ in range(MUTATION_TRIES):
            if (child := super().mutate(genome, rng)) != genome:
                break
        return child

    def mutate_structure(self, genome: ShallowGenome, rng: Generator) -> tuple[str, str]:
        roles, sides = genome.roles, change(genome.sides, self.allowed_sides, SIDE_MUTATION, rng)
        if plain_role(sides) != plain_role(genome.sides):
            roles = roles.translate(OPPOSITE)
        rate = (1 if self.second_objective else ROLE_MUTATION) / self.features
        return change(roles, ALL_ROLES, rate, rng), sides

    def workload(self, genome: ShallowGenome) -> tuple[tuple[object, ...], float]:
        return stack_key(genome), self.cost.seconds(genome)

    def shortlist(self, ranked: Sequence[ShallowGenome]) -> Sequence[int]:
        def broad_kind(genome: ShallowGenome) -> object:
            return (genome.activation, genome.bins) if genome.direction == "forward" else None

        baselines = [position for position, genome in enumerate(ranked) if genome in self.baselines]
        return shortlist(ranked, self.settings.ensemble, broad_kind, stack_key, first=[0, *baselines])
