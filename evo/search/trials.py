"""The records of a search: a candidate is a genome that is proposed, and a trial one that was scored."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from evo_core.families.interface import Fitness, Space
from evo_core.families.running_trial import Logged

RARE = ("constraints", "logged", "history", "repeat", "has_files", "standard_error")  # stored only if set
StoredTrial = Sequence[Any]  # a trial as a JSON array
History = tuple[tuple[str, float], ...]  # genomes as JSON, each with the budget that it was trained up to


class Candidate(NamedTuple):
    """A genome that a strategy proposes.

    Args:
        genome: The genome.
        text: The genome as JSON, which is its identity.
        parents: The numbers of the trials that it was bred from.
        history: The steps whose folder it goes on from, each a genome as JSON and a budget.
        repeat: In a noisy search, how often the genome was scored before, with other seeds.
    """

    genome: Any
    text: str
    parents: tuple[int, ...] = ()
    history: History = ()
    repeat: int = 0

    @classmethod
    def of(cls, space: Space[Any], genome: Any, *parents: "Trial") -> Self:
        """Return the candidate for a genome.

        Args:
            space: The genome's space.
            genome: The genome.
            *parents: The trials that it was bred from.
        """
        return cls(genome, space.dump(genome), tuple(dict.fromkeys(p.number for p in parents if p.number)))


@dataclass(frozen=True, slots=True)
class Trial:
    """A genome scored at a budget: a row of `trials.csv`.

    Args:
        genome: The genome.
        text: The genome as JSON, which is its identity.
        fitness: The score, of which lower is better; with several, the first. Infinite if the trial failed.
        budget: The share of the full work that it got, in (0, 1].
        number: Its place in the run, from 1. It is 0 for a trial from a format-1 checkpoint.
        generation: The generation that scored it, from 1. It is 0 for a trial from another run.
        parents: The numbers of the trials that it was bred from.
        scores: With several objectives, all of them. Otherwise, and if the trial failed, none.
        failure: Why it has no finite fitness.
        constraints: What the objective measured with `trial.constrain`. Each is met at 0 or below.
        logged: What the objective recorded with `trial.log`.
        history: The steps whose folder it went on from, each a genome as JSON and a budget.
        repeat: In a noisy search, how often the genome was scored before, with other seeds.
        has_files: Whether it left anything in `trial.folder`.
        seconds: How long it took on its workers, if that is known.
        folder: For a result's best trials, the files that the objective left in `trial.folder`.
        standard_error: For the best of a noisy search, that of `fitness`, which is then a mean.
    """

    genome: Any
    text: str
    fitness: Fitness
    budget: float = 1.0
    number: int = 0
    generation: int = 0
    parents: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()
    failure: str | None = None
    constraints: Mapping[str, float] = field(default_factory=dict, hash=False)
    logged: Mapping[str, Logged] = field(default_factory=dict, compare=False)
    history: History = field(default=(), repr=False)
    repeat: int = 0
    has_files: bool = field(default=False, repr=False)
    seconds: float | None = field(default=None, compare=False)
    folder: Path | None = field(default=None, compare=False)
    standard_error: float | None = None

    @property
    def is_finite(self) -> bool:
        """Whether it neither diverged nor failed."""
        return math.isfinite(self.fitness)

    @property
    def violation(self) -> float:
        """By how much it breaks its constraints, in all."""
        return sum((max(0.0, value) for value in self.constraints.values()), 0.0)

    @property
    def is_feasible(self) -> bool:
        """Whether it has a finite fitness and meets its constraints."""
        return self.is_finite and not self.violation

    @property
    def genes(self) -> dict[str, Any]:
        """The genes as JSON values, each under a flat name such as `layers.0.width`."""
        return dict(_flattened(json.loads(self.text), ""))

    def dump(self) -> StoredTrial:
        """Return the trial as a JSON array."""
        facts = self.fitness, self.budget, self.number, self.generation
        stored = [self.text, *facts, list(self.parents), list(self.scores), self.failure]
        rare = {name: getattr(self, name) for name in RARE}
        return [*stored, {k: v for k, v in rare.items() if v}] if any(rare.values()) else stored

    @classmethod
    def load(cls, stored: StoredTrial, space: Space[Any]) -> Self:
        """Return the trial that `dump` wrote.

        Args:
            stored: The JSON array.
            space: The genome's space.
        """
        text, fitness, budget, number, generation, parents, scores, failure, *more = stored
        rare: dict[str, Any] = dict(*more)
        rare["history"] = tuple(map(tuple, rare.get("history", ())))
        facts = fitness, budget, number, generation, tuple(parents), tuple(scores), failure
        return cls(space.load(text), text, *facts, **rare)


def _flattened(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        yield f"{path}length", len(value)
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(inner, f"{path}{key}.")
    else:
        yield path[:-1], value


def rank(trial: Trial) -> tuple[bool, float, float, Fitness, tuple[float, ...]]:
    """Return a key that sorts the best first: by budget, since budgets do not compare, then feasibility."""
    return not trial.is_finite, -trial.budget, trial.violation, trial.fitness, trial.scores


def distinct(trials: Iterable[Trial]) -> list[Trial]:
    """Return each genome once, at its highest budget, in the order in which the genomes first appear."""
    highest: dict[str, Trial] = {}
    for trial in trials:
        if trial.text not in highest or trial.budget > highest[trial.text].budget:
            highest[trial.text] = trial
    return list(highest.values())
