"""A family on a worker: the host that tasks run on, and the tasks of a family with a trainer."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from evo_core.bundle import Bundle
from evo_core.families.interface import Family
from evo_core.space.interface import with_defaults
from evo_core.tasks import Caught, WorkerTask, full_name

__all__ = ["Caught", "Fit", "Host", "Score", "full_name", "has_parameter"]


def has_parameter(function: Callable[..., object], name: str) -> bool:
    """Return whether a function has a parameter of this name."""
    try:
        return name in inspect.signature(function).parameters
    except ValueError:  # some compiled functions have no signature
        return False


class Host:
    """What a worker keeps for one search. The arrays of its data are shared, and read-only."""

    def __init__(self, family: Family, data: Bundle) -> None:
        self.family, self.data, self.space = family, data, with_defaults(family.space(data))
        self.folds: Any = family.cross_validation(data)
        self.trainer: Any = family.trainer(data) if self.folds is None else None


@dataclass(frozen=True)
class Score(WorkerTask[Host]):
    """Have the trainer score a genome."""

    text: str
    budget: float
    name: str  # the trial's key

    def __str__(self) -> str:
        return f"the genome {self.text}"

    @property
    def kind(self) -> Hashable:
        return Score, self.budget

    @property
    def trial(self) -> str:
        return self.name

    @property
    def key(self) -> str:
        return self.name

    def run(self, host: Host) -> object:
        return self.run_together([self], host)[0]

    @classmethod
    def run_together(cls, tasks: Sequence[Self], host: Host) -> Sequence[object]:
        options = {"budget": tasks[0].budget} if has_parameter(host.trainer.score, "budget") else {}
        return _listed("score", host.trainer.score([host.space.load(t.text) for t in tasks], **options))


@dataclass(frozen=True)
class Fit(WorkerTask[Host]):
    """Have the trainer fit a finalist."""

    text: str

    def __str__(self) -> str:
        return f"the fit of {self.text}"

    def run(self, host: Host) -> object:
        return self.run_together([self], host)[0]

    @classmethod
    def run_together(cls, tasks: Sequence[Self], host: Host) -> Sequence[object]:
        return _listed("fit", host.trainer.fit([host.space.load(task.text) for task in tasks]))


def _listed(method: str, results: Any) -> list[object]:
    if not hasattr(results, "__iter__"):
        raise TypeError(f"`{method}` must return a list with a result for each genome, not {results!r:.80}.")
    return list(results)
