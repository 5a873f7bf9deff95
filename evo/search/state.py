"""All that a search remembers between generations, and the rules by which it stops."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from pydantic import JsonValue

from evo.search.noise import Leader
from evo.search.racing import Population
from evo.search.result import StopRule
from evo.search.settings import SearchSettings
from evo.search.trials import History, Trial
from evo_core.families.running_trial import Logged

MOST_IDLE = 30  # generations without a new trial, after which a space counts as exhausted


class Cached(NamedTuple):
    """What the cache knows of a trial."""

    fitness: float
    number: int = 0
    generation: int = 0
    scores: tuple[float, ...] = ()
    failure: str | None = None
    constraints: dict[str, float] = {}  # noqa: RUF012
    logged: dict[str, Logged] = {}  # noqa: RUF012
    has_files: bool = False

    @classmethod
    def of(cls, trial: Trial) -> "Cached":
        """Return the cache's entry for a `trial`."""
        return cls(*(getattr(trial, name) for name in cls._fields))

    def measured(self, constraints: Mapping[str, float], logged: Mapping[str, Logged]) -> "Cached":
        """Return the score with what was measured beside it."""
        if unknown := [name for name, value in constraints.items() if not math.isfinite(value)]:
            cause = self.failure or f"The constraint {unknown[0]} was not finite."
            return Cached(math.inf, failure=cause, logged=dict(logged))
        return self._replace(constraints=dict(constraints), logged=dict(logged))


def cache_key(text: str, budget: float, history: History = (), repeat: int = 0) -> str:
    """Return a short name for a trial, which also serves as a file's."""
    name = text if budget == 1 else f"{text} {budget!r}"
    name = f"{name} {history!r} {repeat}" if history or repeat else name
    return hashlib.blake2b(name.encode(), digest_size=10).hexdigest()


def key_of(trial: Trial) -> str:
    """Return a trial's `cache_key`."""
    return cache_key(trial.text, trial.budget, trial.history, trial.repeat)


@dataclass(frozen=True)
class State:
    """A checkpoint is exactly this. Its size is bounded, and it holds no random generator."""

    generation: int = 0  # how many are complete
    strategy: Any = None  # the strategy's own state; None before it has one
    pending: tuple[Population, ...] = ()  # with a lag, the generations that are bred already
    finalists: tuple[Trial, ...] = ()  # the best at the full budget, as far as the final model needs them
    front: tuple[Trial, ...] = ()  # with several objectives: those that no other beats in all
    kept: tuple[Trial, ...] = ()  # those whose predictions or folders later work may need
    leaders: tuple[Leader, ...] = ()  # in a noisy search
    verdicts: tuple[Trial, ...] = ()  # in a race, the latest successes and failures above the lowest rung
    queued: tuple[str, ...] = ()  # genomes that a resume has asked for, and that are not yet bred
    cache: Mapping[str, Cached] = field(default_factory=dict)  # the most recently used last
    evaluations: int = 0  # trials that this run has scored
    inherited: int = 0  # trials that it took from another
    unanswered: int = 0  # trials that an `evo.Search` has handed out, and not been told
    unrecorded: int = 0  # trials from the time of format 1, which kept no trials.csv
    improved_at: int = 0  # the generation that found the best
    active_at: int = 0  # the last generation that had a new trial
    failed: tuple[str, ...] = ()  # the latest genomes that failed, other than by diverging
    is_cut: bool = False  # a generation was cut short to fit `search.evaluations`
    memory: JsonValue = None  # the family's own, from `Scorer.review`


class Progress(Protocol):
    """A state or a checkpoint."""

    @property
    def generation(self) -> int: ...
    @property
    def evaluations(self) -> int: ...
    @property
    def improved_at(self) -> int: ...
    @property
    def active_at(self) -> int: ...


def stop_rule(reached: Progress, settings: SearchSettings) -> StopRule | None:
    """Return the stopping rule that holds, of those that time has no part in."""
    counts: dict[StopRule, tuple[int, int | None]] = {
        "generations": (reached.generation, settings.last_generation),
        "evaluations": (reached.evaluations, settings.evaluations),
        "patience": (reached.generation - reached.improved_at, settings.patience),
        "exhausted": (reached.generation - reached.active_at, None if settings.generations else MOST_IDLE),
    }
    return next((rule for rule, (count, limit) in counts.items() if limit and count >= limit), None)
