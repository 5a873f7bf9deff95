"""Spaces of genomes whose genes vary independently, and what the search can ask of any space."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

from numpy.random import Generator
from pydantic import BaseModel, JsonValue

from evo_core.errors import UserError, suggest
from evo_core.families.interface import Survey
from evo_core.genes.kinds import Axis, Gene, Scale, axes_of, coordinates_of

Genome = TypeVar("Genome", bound=BaseModel)
GENE_MUTATION = 0.25  # the chance for each gene
MUTATION_TRIES = 4


class BaseSpace(Generic[Genome]):
    """What `GeneSpace` and `ModelSpace` share: coordinates, and defaults for the methods of `Space`."""

    genome: type[Genome]
    genes: Mapping[str, Any]
    second_objective: str | None = None

    def gene_values(self, genome: Genome) -> dict[str, Any]:
        """The value of each gene that is active in `genome`, by the gene's name."""
        return {name: getattr(genome, name) for name in self.genes}

    @cached_property
    def axes(self) -> Sequence[Axis]:
        """What each of a genome's coordinates stands for."""
        return [axis for axes in self._gene_axes.values() for axis in axes]

    def coordinates(self, genome: Genome) -> list[float]:
        """Where `genome` lies on each axis: from 0 to 1 on an ordered one, and NaN on an inactive one."""
        values, row = self.gene_values(genome), list[float]()
        for name, gene in self.genes.items():
            active = name in values
            row += coordinates_of(gene, values[name]) if active else [math.nan] * len(self._gene_axes[name])
        return row

    def size(self, genome: Genome) -> int:
        return 0

    def workload(self, genome: Genome) -> tuple[tuple[object, ...], float]:
        return (), 1.0

    def shortlist(self, ranked: Sequence[Genome]) -> Sequence[int]:
        return [0]

    def survey(self, population: Sequence[Genome]) -> Survey:
        rows = [self.gene_values(genome) for genome in population]
        counts = [Counter(repr(row.get(name)) for row in rows) for name in self.genes]
        alike = [sum(n * n for n in count.values()) for count in counts] or [len(rows) ** 2]
        return Survey(diversity=1 - sum(alike) / len(alike) / len(rows) ** 2, traits={})

    def describe(self, genome: Genome) -> dict[str, JsonValue]:
        return genome.model_dump(mode="json")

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
        """Override this to mend genes that clash and to reset idle ones, so that twins are one genome."""
        return self.genome(**values)

    def near(self, **wishes: Any) -> Genome:
        """The genome that is closest to the wishes, with its other genes in their middles."""
        return self.build({n: gene.nearest(wishes.get(n, gene.middle())) for n, gene in self.genes.items()})

    def plain(self) -> Genome:
        return next(iter(self.founders()), None) or self.near()

    def founders(self) -> Sequence[Genome]:
        return ()

    def sample(self, rng: Generator) -> Genome:
        return self.build({name: gene.sample(rng) for name, gene in self.genes.items()})

    def cross(self, mother: Genome, father: Genome, rng: Generator) -> Genome:
        return self.build({n: getattr(mother if rng.random() < 0.5 else father, n) for n in self.genes})

    def mutate(self, genome: Genome, rng: Generator) -> Genome:
        """A child that equals its parent gets further tries."""
        for _ in range(MUTATION_TRIES):
            if (child := self.build(mutated(genome, self.genes, rng))) != genome:
                break
        return child

    def move(self, genome: Genome, coordinates: Sequence[float], rng: Generator) -> Genome | None:
        """`genome` with its genes moved to `coordinates`, or None if this space breeds in its own way."""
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


def encode(space: Any, genome: BaseModel) -> str:
    """A `genome` of any `space` as JSON: its identity, and the form in which it travels and is stored."""
    return str(space.to_json(genome)) if hasattr(space, "to_json") else genome.model_dump_json()


def decode(space: Any, text: str) -> Any:
    """The genome of `space` that `encode` wrote as `text`."""
    return space.from_json(text) if hasattr(space, "to_json") else space.genome.model_validate_json(text)


def gene_values(space: Any, genome: BaseModel) -> dict[str, Any]:
    """A `genome` of any `space` as a row of a table: JSON values by gene name, without inactive genes."""
    return dict(space.to_row(genome)) if hasattr(space, "to_json") else genome.model_dump(mode="json")
