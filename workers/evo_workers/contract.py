"""What the driver asks of an evaluator, on Ray or in process.

A task's result depends on the workload and the task alone. So an evaluator may batch tasks as it
likes, send them twice, and take whichever answer comes first.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from pydantic import ByteSize, Field, field_validator

from evo_core.bundle import Bundle
from evo_core.tasks import WorkerTask
from evo_core.types import Record

FAILED_IN = "The trainer failed in"  # begins the error of a task that raised


class Resources(Record):
    """What each worker reserves from Ray, and so what a trial may use. Nothing enforces the amounts."""

    cpus: int = Field(default=1, ge=1, le=4096, description="CPUs for each trial.")
    gpus: float = Field(
        default=0,
        ge=0,
        le=1024,
        description="GPUs for each trial: a whole number, or a fraction below 1 to share one.",
    )
    memory: ByteSize | None = Field(
        default=None, description="Memory for each trial, in bytes or with a unit, such as `4GiB`."
    )

    @field_validator("gpus")
    @classmethod
    def _check_gpus(cls, gpus: float) -> float:
        if not (gpus.is_integer() or 0.001 <= gpus < 1):
            raise ValueError("give a whole number of GPUs, or a fraction from 0.001 to 1")
        return gpus


@dataclass(frozen=True, eq=False)
class Workload:
    """One search's data, shared by the workers of a node, and how a worker builds the tasks' host from it."""

    build: Callable[[Bundle], object]
    data: Bundle
    threaded: bool = False  # BLAS and OpenMP get a thread for each reserved CPU, not one in all
    catch: Collection[str] = ()  # exceptions, by name, that make a task's result a `Caught`


@dataclass(frozen=True, eq=False)
class Request:
    workload: Workload
    tasks: Sequence[WorkerTask[Any]]  # of one class, and never none; neighbours run well in one batch
    costs: Sequence[float]  # each task's expected work, in units that hold within the workload
    independent: bool = False  # batching saves nothing, so the tasks go out singly, the longest first
    # Hears, within `collect`, each task's position, result and seconds as soon as they are in.
    on_result: Callable[[int, object, float], None] | None = None
    urgent: bool = False  # it goes before all that is queued

    def __post_init__(self) -> None:
        if not 0 < len(self.tasks) == len(self.costs):
            raise ValueError(
                f"A request needs tasks and as many costs, not {len(self.tasks)} and {len(self.costs)}."
            )


@dataclass(frozen=True)
class Failed:
    """Stands in for the result of a task that kills or hangs every worker that tries it."""

    reason: str


@dataclass(frozen=True)
class Reply:
    request: Request
    results: Sequence[object]  # in the order of the tasks; empty when there is an error
    error: Exception | None = None  # a `TrainerError`: it ends this request and no other
    cpu_seconds: float = 0.0  # that the workers' processes spent on these results, lost attempts apart
    seconds: Sequence[float] = ()  # that each task took on its worker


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
