"""How a family scores genomes and fits its final model: with a trainer, or fold by fold.

A budget is a share in (0, 1] of the full work on a genome. Whatever is computed here depends on the data,
the genome and the budget alone: never on the batch, the worker or the time.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, JsonValue

from evo_core.bundle import Bundle
from evo_core.space.interface import Genome
from evo_core.tasks import Asking

if TYPE_CHECKING:
    from evo_core.model import Model

Fitness = float  # lower is better; infinity is the worst
Scored = TypeVar("Scored", bound=BaseModel, contravariant=True)


class Trainer(Protocol[Scored]):
    """Trains whole genomes, a batch at a time. It lives on a worker."""

    def score(self, genomes: Sequence[Scored]) -> Sequence[Fitness]:
        """Return each genome's fitness. If this method has a parameter `budget` too, genomes can race."""

    def fit(self, genomes: Sequence[Scored]) -> Sequence[Bundle | None]:
        """Return each finalist as trained for the final model, or None if it diverged."""


@dataclass(frozen=True)
class Validated(Generic[Genome]):
    """A cross-validated trial.

    Args:
        genome: What was trained.
        budget: The highest budget at which it was.
        fitness: Its fitness there, which is finite.
        bundle: Its out-of-fold predictions, from `CrossValidation.combine`.
    """

    genome: Genome
    budget: float
    fitness: Fitness
    bundle: Bundle


@dataclass(frozen=True)
class Standing(Generic[Genome]):
    """A search between two generations."""

    generation: int  # how many are complete
    memory: JsonValue  # what `CrossValidation.review` last returned
    leaders: Sequence[Genome]  # those of the kept trials, the best first


class Part(NamedTuple):
    """An independent piece of a trial, such as a fold."""

    share: float  # of its full training. A part that a lower rung has taken as far is not trained again.
    cost: float


@dataclass(frozen=True)
class Selection:
    """The plan of a final model.

    Args:
        jobs: What to fit. Each is JSON, or gives JSON as its `str`.
        costs: The work of each job, in the units of `CrossValidation.parts`.
        summary: Whatever else `CrossValidation.assemble` needs, such as weights.
    """

    jobs: Sequence[Any]
    costs: Sequence[float]
    summary: Bundle


class CrossValidation(Protocol[Genome]):
    """Trains a fold at a time, so that a generation can feed many workers, and ensembles the good trials.

    It is built on the driver and on every worker, so building it must be cheap.
    """

    kept: int  # the search keeps the out-of-fold predictions of so many trials

    def kind(self, genome: Genome) -> str:
        """Return a genome's kind. Trials are kept and promoted by turns: the best of each kind first."""
        return ""

    def review(self, standing: Standing[Genome]) -> Asking[JsonValue]:
        """On the driver, before a generation is bred, return what to remember. It may yield `Ask`s."""
        yield from ()
        return standing.memory

    def amend(self, genomes: Sequence[Genome], standing: Standing[Genome]) -> Sequence[Genome]:
        """On the driver, return a generation's genomes, each perhaps changed, and then any to add."""
        return genomes

    @abstractmethod
    def parts(self, genome: Genome, budget: float) -> Sequence[Part]:
        """Return the parts of a trial: at least one, and at a higher budget no fewer."""

    @abstractmethod
    def validate(
        self, genome: Genome, part: int, shares: Sequence[float], start: Bundle | None
    ) -> Bundle | None:
        """On a worker, train a part up to each share in turn. Return its predictions, or None if it diverged.

        `start` is what an earlier call gave, if the part goes on from one.
        """

    @abstractmethod
    def combine(self, genome: Genome, budget: float, parts: Sequence[Bundle]) -> tuple[Fitness, Bundle]:
        """On the driver, return a trial's fitness and its out-of-fold predictions."""

    @abstractmethod
    def select(self, trials: Sequence[Validated[Genome]]) -> Selection:
        """On the driver, return the plan of the final model. Under a time budget it is asked often."""

    @abstractmethod
    def fit(self, job: Any) -> Bundle | None:
        """On a worker, return one fitted member of the final model, or None if it diverged."""

    @abstractmethod
    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> Model:
        """On the driver, return the final model."""
