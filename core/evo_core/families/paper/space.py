"""How the paper's genomes are drawn, crossed and mutated."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal
from zlib import crc32

import numpy as np
from numpy.random import Generator
from pydantic import JsonValue

from evo_core.families.interface import Axis, Space, Survey
from evo_core.learners.roles import (
    ALL_ROLES,
    INPUT,
    OUTPUT,
    ROLES,
    UNUSED,
    RoleSettings,
    change,
    departures,
    direction_of,
    draw,
    fixed_structure,
    plain_role,
    repair,
)
from evo_core.space.kinds import Pick, Scale, axes_of, coordinates_of
from evo_core.space.space import agreeing_pairs, mutated
from evo_core.tabular.dataset import Dataset
from evo_core.types import Record


class Genome(Record):
    """The paper's genes."""

    roles: str  # a letter per feature: FI is "i", FO is "o", and "-" is unused
    sides: str  # a letter per target: TI is "i" and TO is "o"
    hidden: int
    learning_rate: float

    @property
    def direction(self) -> Literal["forward", "backward", "mixed"]:
        return direction_of(self.sides)


class PaperSpace(Space[Genome]):
    """Roles and further genes, with the paper's operators."""

    def __init__(self, dataset: Dataset[RoleSettings], genes: Mapping[str, Scale | Pick]) -> None:
        schema, settings = dataset.encoded.schema, dataset.settings
        self.genome, self.genes = Genome, genes
        self.second_objective = "columns" if settings.pareto else None
        self.names = [column.name for column in (*schema.features, *schema.targets)]
        self.features, self.targets = len(schema.features), len(schema.targets)
        self.fixed = fixed_structure(settings, schema)
        # A surrogate model sees the roles as two numbers, however many columns there are.
        directions, counts = Pick(("forward", "backward", "mixed")), Scale(1, 1 + self.features, "whole")
        self._located = {**genes, "direction": directions, "departures": counts}
        self.allowed_sides = {"forward": OUTPUT, "backward": INPUT}.get(
            settings.direction or "", OUTPUT + INPUT
        )

    def build(self, roles: str, sides: str, genes: Mapping[str, Any], rng: Generator) -> Genome:
        """A valid genome from these parts. A fixed structure overrides `roles` and `sides`."""
        roles, sides = self.fixed or (repair(roles, sides, rng), sides)
        return self.genome(roles=roles, sides=sides, **genes)

    def plain(self) -> Genome:
        side = self.allowed_sides[0]
        roles, sides = self.fixed or (plain_role(side) * self.features, side * self.targets)
        return self.genome(roles=roles, sides=sides, **{name: g.middle() for name, g in self.genes.items()})

    def initial_genomes(self) -> Sequence[Genome]:
        return ()

    def sample(self, rng: Generator) -> Genome:
        roles, sides = self.sample_structure(rng)
        return self.build(roles, sides, {name: gene.sample(rng) for name, gene in self.genes.items()}, rng)

    def sample_structure(self, rng: Generator) -> tuple[str, str]:
        """Random roles and sides."""
        return draw(ALL_ROLES, self.features, rng), draw(self.allowed_sides, self.targets, rng)

    def cross(self, mother: Genome, father: Genome, rng: Generator) -> Genome:
        """Uniform crossover."""
        coins = (rng.random(len(self.genes) + len(self.names)) < 0.5).tolist()
        genes = {name: getattr(mother if coins.pop() else father, name) for name in self.genes}
        pairs = zip(mother.roles + mother.sides, father.roles + father.sides, strict=True)
        letters = "".join([pair[coin] for pair, coin in zip(pairs, coins, strict=True)])
        return self.build(letters[: self.features], letters[self.features :], genes, rng)

    def mutate(self, genome: Genome, rng: Generator) -> Genome:
        genes = mutated(genome, self.genes, rng)
        return self.build(*self.mutate_structure(genome, rng), genes, rng)

    def mutate_structure(self, genome: Genome, rng: Generator) -> tuple[str, str]:
        """The genome's roles and sides, with about one letter changed."""
        rate = 1 / len(self.names)
        return change(genome.roles, ALL_ROLES, rate, rng), change(genome.sides, self.allowed_sides, rate, rng)

    def adopt(self, genome: Genome) -> Genome | None:
        if not self.fixed and not set(genome.sides) <= set(self.allowed_sides):
            return None
        genes = {name: gene.nearest(getattr(genome, name)) for name, gene in self.genes.items()}
        return self.build(genome.roles, genome.sides, genes, np.random.default_rng(0))

    def carry_over(self, text: str, old_columns: Sequence[str]) -> Genome | None:
        old = json.loads(text)
        if not set(Genome.model_fields) <= set(old):
            return None
        by_name, plain = dict(zip(old_columns, old["roles"] + old["sides"], strict=False)), self.plain()
        letters = "".join(
            by_name.get(name, own) for name, own in zip(self.names, plain.roles + plain.sides, strict=True)
        )
        roles, sides = letters[: self.features], letters[self.features :]
        return self.adopt(
            Genome(roles=roles, sides=sides, hidden=old["hidden"], learning_rate=old["learning_rate"])
        )

    @property
    def axes(self) -> Sequence[Axis]:
        return [axis for name, gene in self._located.items() for axis in axes_of(name, gene)]

    def coordinates(self, genome: Genome) -> Sequence[float]:
        roles = {"direction": genome.direction, "departures": 1 + departures(genome.roles, genome.sides)}
        values = genome.model_dump() | roles
        return [x for name, gene in self._located.items() for x in coordinates_of(gene, values[name])]

    def size(self, genome: Genome) -> int:
        return self.features - genome.roles.count(UNUSED)

    def workload(self, genome: Genome) -> tuple[tuple[object, ...], float]:
        """Any of these stack. They are shuffled, so that batches even out what the estimate misses."""
        return (crc32(f"{genome.roles}{genome.learning_rate}".encode()),), 3.0 + genome.hidden

    def shortlist(self, ranked: Sequence[Genome]) -> Sequence[int]:
        return [0]

    def survey(self, population: Sequence[Genome]) -> Survey:
        text = "".join([genome.roles + genome.sides for genome in population])
        letters = np.frombuffer(text.encode(), np.uint8).reshape(len(population), -1)
        counts = {ROLES[letter]: (letters == ord(letter)).sum(axis=0) for letter in ALL_ROLES}
        alike = np.square(list(counts.values())).sum(axis=0).tolist()  # pairs that agree, per gene
        alike += agreeing_pairs(population, self.genes)
        diversity = 1 - sum(alike) / len(alike) / len(population) ** 2
        return Survey(diversity=diversity, traits={role: count.tolist() for role, count in counts.items()})

    def describe(self, genome: Genome) -> dict[str, JsonValue]:
        letters = zip(self.names, genome.roles + genome.sides, strict=True)
        return {"direction": genome.direction, "roles": {name: ROLES[letter] for name, letter in letters}}
