"""Work that travels to a worker, and how the driver's code asks for it."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

Host = TypeVar("Host")
T = TypeVar("T")


class WorkerTask(ABC, Generic[Host]):
    """A piece of work that can be pickled. Its result depends on itself and the host's data alone."""

    @abstractmethod
    def run(self, host: Host) -> object:
        """Return the result. The host is built once on each worker."""

    @classmethod
    def run_together(cls, tasks: Sequence[Self], host: Host) -> Sequence[object]:
        """Return the results of tasks that gain from sharing a batch."""
        return [task.run(host) for task in tasks]

    @property
    def kind(self) -> Hashable:
        """Tasks of one kind take about the same time for a unit of cost."""
        return type(self)

    @property
    def trial(self) -> str:
        """The key of the trial whose duration it counts towards, if any."""
        return ""

    @property
    def key(self) -> str:
        """A name for its result, if that should survive a crash of the driver."""
        return ""


@dataclass(frozen=True)
class Caught:
    """Stands in for the result of a task that raised an error in `search.catch`, or killed its workers."""

    cause: str


class Ask(NamedTuple):
    """What a generator on the driver yields to have tasks run. It is sent their results, in order."""

    tasks: Sequence[WorkerTask[Any]]
    costs: Sequence[float]  # each task's expected work, in units that hold within the run
    independent: bool = True  # if not, neighbours go to `run_together`


Asking = Generator[Ask, Sequence[Any], T]


def full_name(kind: type) -> str:
    """Return a class's name as `search.catch` holds it."""
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
