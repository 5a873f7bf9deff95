"""What the driver asks of an evaluator, on Ray or in process.

An item's result depends on the workload and the item alone. So an evaluator may batch items as it
likes, send them twice, and take whichever answer comes first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from evo_core.bundle import Bundle

Handler = Callable[[str, Sequence[str]], Sequence[object]]  # (operation, items) -> a result per item


@dataclass(frozen=True, eq=False)
class Workload:
    """One search's data, sent to each worker once, and how a worker makes its trainer from it."""

    build: Callable[[Bundle], Handler]
    data: Bundle


@dataclass(frozen=True, eq=False)
class Request:
    workload: Workload
    operation: str
    items: Sequence[str]  # genomes as JSON, never empty; neighbours train well in one batch
    costs: Sequence[float]  # each item's expected work, in units that hold within the workload

    def __post_init__(self) -> None:
        if not 0 < len(self.items) == len(self.costs):
            raise ValueError(
                f"A request needs items and as many costs, not {len(self.items)} and {len(self.costs)}."
            )


@dataclass(frozen=True)
class Failed:
    """Stands in for the result of an item that kills or hangs every worker that tries it."""

    reason: str


@dataclass(frozen=True)
class Reply:
    request: Request
    results: Sequence[object]  # in the order of the items; empty when there is an error
    error: Exception | None = None  # a `TrainerError`: it ends this request and no other


@dataclass(frozen=True)
class PoolEvent:
    kind: Literal["resized", "waiting", "worker_lost", "worker_hung", "item_failed", "warning"]
    message: str  # a sentence for the user


class TrainerError(RuntimeError):
    """A trainer raised. The message holds the original error and its traceback."""


class ClusterLostError(RuntimeError):
    """The cluster's head is gone, so no request can finish."""


class Evaluator(Protocol):
    @property
    def workers(self) -> int:
        """How many batches can run at once right now; 0 while the first workers start."""

    def submit(self, request: Request) -> None:
        """Queue a request without blocking. Many may be open at once."""

    def collect(self) -> list[Reply]:
        """Work until at least one open request is answered, and return those that are.

        With no request open, returns an empty list at once.
        """

    def release(self, workload: Workload) -> None:
        """Free a finished search's data and trainers, everywhere, and drop its open requests."""
