"""All that a search remembers between generations. A checkpoint is exactly this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from evo_core.families.interface import Fitness
from evo_core.types import Record


class Candidate(NamedTuple):
    genome: Record
    text: str  # the genome as JSON: its identity, and the form in which it travels

    @classmethod
    def of(cls, genome: Record) -> "Candidate":
        return cls(genome, genome.model_dump_json())


class Individual(NamedTuple):
    genome: Record
    text: str
    fitness: Fitness


Population = tuple[Individual, ...]  # best first; the elder wins a tie


@dataclass(frozen=True)
class State:
    """It holds no random generator: each generation's follows from the seed and the generation's number."""

    generation: int = 0  # how many are complete
    population: Population = ()
    finalists: Population = ()  # the best ever seen, as far as the final model needs them
    front: Population = ()  # with a second objective: those that no other beats in both, smallest first
    cache: Mapping[str, Fitness] = field(default_factory=dict)  # by digest, the most recently used last
    evaluations: int = 0
    improved_at: int = 0  # the generation that found the best
    failed: tuple[str, ...] = ()  # the latest genomes that killed or hung their workers
