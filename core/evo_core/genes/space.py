"""A space of genomes whose genes vary independently. Most families need no other."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Generic

from numpy.random import Generator
from pydantic import JsonValue

from evo_core.families.interface import Genome, Survey
from evo_core.genes.kinds import Gene

GENE_MUTATION = 0.25  # the chance for each gene
MUTATION_TRIES = 4


class GeneSpace(Generic[Genome]):
    """`genes` says how each field of `genome` varies. `Space` explains the methods."""

    second_objective: str | None = None

    def __init__(self, genome: type[Genome], genes: Mapping[str, Gene]) -> None:
        self.genome, self.genes = genome, genes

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

    def size(self, genome: Genome) -> int:
        return 0

    def workload(self, genome: Genome) -> tuple[tuple[object, ...], float]:
        return (), 1.0

    def shortlist(self, ranked: Sequence[Genome]) -> Sequence[int]:
        return [0]

    def survey(self, population: Sequence[Genome]) -> Survey:
        alike = agreeing_pairs(population, self.genes)
        return Survey(diversity=1 - sum(alike) / len(alike) / len(population) ** 2, traits={})

    def describe(self, genome: Genome) -> dict[str, JsonValue]:
        return genome.model_dump(mode="json")


def mutated(genome: object, genes: Mapping[str, Gene], rng: Generator) -> dict[str, Any]:
    values = {name: getattr(genome, name) for name in genes}
    for name, gene in genes.items():
        if rng.random() < GENE_MUTATION:
            values[name] = gene.mutate(values[name], rng)
    return values


def agreeing_pairs(population: Sequence[object], genes: Mapping[str, Gene]) -> list[int]:
    """For each gene, the ordered pairs of genomes that have the same value."""
    return [sum(n * n for n in Counter([getattr(g, name) for g in population]).values()) for name in genes]
