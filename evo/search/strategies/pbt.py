"""Population-based training (Jaderberg and others, 2017), in lockstep so that timing changes nothing.

The budget is spent in `search.rungs` equal steps. After each, the worst members give way to children of the
best, which go on from their parents' folders with other real-valued genes.
"""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from evo.search.fronts import best_first
from evo.search.strategy import Strategy, Turn
from evo.search.trials import Candidate, Trial
from evo_core.errors import UserError
from evo_core.randomness import stream

Members = tuple[Trial, ...]  # the last step's, best first
TRIES = 10


class PopulationBased(Strategy[Members]):
    """Once the full budget is spent, a longer search trains a new population from scratch."""

    ignores: ClassVar[frozenset[str]] = frozenset({"reduction", "lag", "noisy"})
    most_rungs: ClassVar[int] = 1000

    replaced: float = Field(
        default=0.5, gt=0, lt=1, description="The share of the members that give way after each step."
    )
    perturbation: float = Field(
        default=0.15, gt=0, le=1, description="How far a child's genes stray, as a share of their ranges."
    )

    def start(self) -> Members:
        return ()

    def ask(self, state: Members, turn: Turn) -> list[Candidate]:
        size, rng = self.settings.population, self.rng(turn)
        if not self._real.any():
            raise UserError("Population-based training changes real-valued genes, and this genome has none.")
        alive = [member for member in state if member.is_finite]
        if not alive or alive[0].budget == 1:
            return self._new_population(alive, turn, rng)
        survivors = alive[: max(1, size - max(1, round(self.replaced * size)))]
        parents = alive[: max(1, size // 4)]
        members = [self._going_on(trial, trial.genome) for trial in survivors]
        members += [self._child(parents[at % len(parents)], rng) for at in range(size - len(survivors))]
        return members

    def tell(self, state: Members, trials: Sequence[Trial]) -> Members:
        return tuple(best_first(trials, self.space)[: self.settings.population])

    def dump(self, state: Members) -> Any:
        return [trial.dump() for trial in state]

    def load(self, stored: Any) -> Members:
        return tuple(Trial.load(trial, self.space) for trial in stored)

    @cached_property
    def _real(self) -> "np.typing.NDArray[np.bool_]":
        """The axes that may change. Whole numbers, choices and lengths are likely to shape the weights."""
        samples = self.samples(50, stream(self.seed, "real genes"))
        genes = [item for sample in samples for item in json.loads(sample.text).items()]
        real = {name for name, value in genes if isinstance(value, float)}
        return np.array([axis.ordered and axis.name in real for axis in self.space.axes], bool)

    def _new_population(self, last: Sequence[Trial], turn: Turn, rng: Generator) -> list[Candidate]:
        """Half of it is bred from how the last one's winner began."""
        members = list(turn.initial)
        for winner in last[:1]:
            first = self.space.load(winner.history[0][0] if winner.history else winner.text)
            count = (self.settings.population - len(members)) // 2
            members += [Candidate.of(self.space, self.space.mutate(first, rng)) for _ in range(count)]
        return [*members, *self.samples(self.settings.population - len(members), rng)]

    def _child(self, parent: Trial, rng: Generator) -> Candidate:
        row = np.array(self.space.coordinates(parent.genome))
        for _ in range(TRIES):
            moved = np.clip(row + self.perturbation * rng.standard_normal(len(row)), 0, 1)
            genome = self.space.move(parent.genome, np.where(self._real, moved, row).tolist(), rng)
            if genome is not None and _structure(self.space.dump(genome)) == _structure(parent.text):
                return self._going_on(parent, genome)
        return self._going_on(parent, parent.genome)

    def _going_on(self, parent: Trial, genome: Any) -> Candidate:
        history = (*parent.history, (parent.text, parent.budget))
        return Candidate.of(self.space, genome, parent)._replace(history=history)


def _structure(text: str) -> dict[str, Any]:
    return {name: value for name, value in json.loads(text).items() if not isinstance(value, float)}
