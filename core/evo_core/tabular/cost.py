"""How much training a genome may get. Cost is counted from operations, and never read from a clock."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

Genome = TypeVar("Genome")
MOST_GROWTH = 30


class CostModel(ABC, Generic[Genome]):
    """A genome's allowance, which grows with the square root of the table's size.

    A subclass estimates the time that its own kernels take.
    """

    def __init__(self, seconds_per_genome: float, rows: int, inputs: int) -> None:
        size = max(rows / 1000, 0.5) * max(inputs / 100, 1)
        self.allowance: float = seconds_per_genome * min(size**0.5, MOST_GROWTH)

    @abstractmethod
    def seconds(self, genome: Genome) -> float:
        """The time that scoring takes on a nominal core."""

    def excess(self, genome: Genome) -> float:
        """The time that scoring takes, over the allowance."""
        return self.seconds(genome) / self.allowance
