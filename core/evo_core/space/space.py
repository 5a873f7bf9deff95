"""Spaces whose genomes are made of named genes. Most families need no other."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from numpy.random import Generator
from pydantic import BaseModel

from evo_core.errors import UserError, suggest
from evo_core.space.interface import Axis, Genome, Space, Survey
from evo_core.space.kinds import Gene, Scale, axes_of, coordinates_of, nearest

GENE_MUTATION = 0.25  # the chance for each gene
MUTATION_TRIES = 4


class BaseSpace(Space[Genome]):
    """What `GeneSpace` and `ModelSpace` share: all that follows from having genes."""

    genes: Mapping[str, Any]

    def gene_values(self, genome: Genome) -> dict[str, Any]:
        """Return the value of each active gene, by the gene's name.

        Args:
            genome: The genome to take apart.
        """
        return {name: getattr(genome, name) for name in self.genes}

    @property
    def axes(self) -> Sequence[Axis]:
        return [axis for axes in self._gene_axes.values() for axis in axes]

    def coordinates(self, genome: Genome) -> list[float]:
        values, row = self.gene_values(genome), list[float]()
        for name, gene in self.genes.items():
            active = name in values
            row += coordinates_of(gene, values[name]) if active else [math.nan] * len(self._gene_axes[name])
        return row

    def survey(self, population: Sequence[Genome]) -> Survey:
        rows = [self.gene_values(genome) for genome in population]
        counts = [Counter(repr(row.get(name)) for row in rows) for name in self.genes]
        alike = [sum(n * n for n in count.values()) for count in counts] or [len(rows) ** 2]
        return Survey(diversity=1 - sum(alike) / len(alike) / len(rows) ** 2, traits={})

    @cached_property
    def _gene_axes(self) -> dict[str, Sequence[Axis]]:
        return {name: axes_of(name, gene) for name, gene in self.genes.items()}

    def _values_at(self, genome: Genome, coordinates: Sequence[float]) -> dict[str, Any]:
        values, column = self.gene_values(genome), 0
        for name, gene in self.genes.items():
            if hasattr(gene, "at") and not math.isnan(coordinates[column]):
                values[name] = gene.at(coordinates[column])
            column += len(self._gene_axes[name])
        return values


class GeneSpace(BaseSpace[Genome]):
    """A flat genome, with a gene for each field. `Space` explains the methods.

    Args:
        genome: The class of the genomes.
        genes: How each field varies, by its name.
    """

    def __init__(self, genome: type[Genome], genes: Mapping[str, Gene]) -> None:
        self.genome, self.genes = genome, genes
        if type(self).build is GeneSpace.build:  # another `build` may add, drop or convert values
            _check_genes(genome, genes)

    def build(self, values: Mapping[str, Any]) -> Genome:
        """Return a genome. Override this to mend genes that clash, or to reset idle ones.

        Args:
            values: A value for each gene, by name.
        """
        return self.genome(**values)

    def near(self, **wishes: Any) -> Genome:
        """Return the genome that is closest to the wishes, with its other genes in their middles.

        Args:
            wishes: Values for some genes, by name.
        """
        return self.build({n: nearest(gene, wishes.get(n, gene.middle())) for n, gene in self.genes.items()})

    def plain(self) -> Genome:
        return next(iter(self.initial_genomes()), None) or self.near()

    def adopt(self, genome: Genome) -> Genome | None:
        try:
            return self.near(**self.gene_values(genome))
        except (TypeError, ValueError):
            return None

    def sample(self, rng: Generator) -> Genome:
        return self.build({name: gene.sample(rng) for name, gene in self.genes.items()})

    def cross(self, mother: Genome, father: Genome, rng: Generator) -> Genome:
        return self.build({n: getattr(mother if rng.random() < 0.5 else father, n) for n in self.genes})

    def mutate(self, genome: Genome, rng: Generator) -> Genome:
        for _ in range(MUTATION_TRIES):  # a child that equals its parent gets further tries
            if (child := self.build(mutated(genome, self.genes, rng))) != genome:
                break
        return child

    def move(self, genome: Genome, coordinates: Sequence[float], rng: Generator) -> Genome | None:
        if any(
            getattr(type(self), way) is not getattr(GeneSpace, way) for way in ("sample", "cross", "mutate")
        ):
            return None  # those methods may keep rules that `build` does not know
        return self.build(self._values_at(genome, coordinates))


def _check_genes(genome: type[BaseModel], genes: Mapping[str, Gene]) -> None:
    fields = genome.model_fields
    for name, gene in genes.items():
        if name not in fields:
            if genome.model_config.get("extra") == "allow":
                continue
            raise UserError(f"The gene {name!r} is not a field of {genome.__name__}. {suggest(name, fields)}")
        if not (hasattr(gene, "sample") and hasattr(gene, "mutate")):
            raise UserError(f"The gene {name!r} must be a Scale or a Pick, not {gene!r}.")
        fractional = isinstance(gene, Scale) and gene.rounding == "digits" and gene.low < min(10, gene.high)
        if (
            fractional
            and fields[name].annotation is int
            and not genome.__pydantic_decorators__.field_validators
        ):
            raise UserError(f"The field {name!r} is an integer, so its Scale needs rounding='whole'.")
    for name, field in fields.items():
        if field.is_required() and name not in genes and not genome.__pydantic_decorators__.model_validators:
            raise UserError(f"The field {name!r} of {genome.__name__} has neither a gene nor a default.")


def mutated(genome: object, genes: Mapping[str, Gene], rng: Generator) -> dict[str, Any]:
    """The values of the `genes` in `genome`, of which `rng` mutates about a quarter."""
    values = {name: getattr(genome, name) for name in genes}
    for name, gene in genes.items():
        if rng.random() < GENE_MUTATION:
            values[name] = gene.mutate(values[name], rng)
    return values


def agreeing_pairs(population: Sequence[object], genes: Mapping[str, Gene]) -> list[int]:
    """For each of the `genes`, the ordered pairs of the `population` that have the same value."""
    return [sum(n * n for n in Counter([getattr(g, name) for g in population]).values()) for name in genes]
