"""The part of a config that a family reads."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from evo_core.data.splits import SplitSettings
from evo_core.io.settings import TableSettings
from evo_core.types import DataSettings, Record

Data = TypeVar("Data", bound=DataSettings, covariant=True)
Split = TypeVar("Split", bound=Record, covariant=True)


@dataclass(frozen=True)
class Task(Generic[Data, Split]):
    """The part of a config that a family reads, in `Family.prepare` and nowhere else.

    Args:
        data: The section `data`.
        split: The section `split`.
        model: The section `model`.
        seed: The run's seed.
        effort: How much work the user asks for, as a multiple of the usual.
        time_budget: The seconds that a new run is to spend, if no number of generations is given.
    """

    data: Data
    split: Split
    model: Record
    seed: int
    effort: float = 1.0
    time_budget: float | None = None


TableTask = Task[TableSettings, SplitSettings]
