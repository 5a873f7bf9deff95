"""Guided breeding: breed many children, and let a model of the past trials choose the generation.

This is surrogate-assisted evolution (Jin, 2011). Making a genome costs far more than predicting its score,
so most children are bred as rows of coordinates, and only the promising ones become genomes.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator
from pydantic import Field

from evo.search.acquisition import Acquisition, tournaments
from evo.search.fronts import best_first, objectives
from evo.search.strategy import Strategy, Turn
from evo.search.surrogate import Kernel, warped
from evo.search.trials import Candidate, Trial
from evo_core.randomness import stream
from evo_core.space.interface import Axis
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

REMEMBERED = 160  # genomes; the surrogate costs their cube
LEAST_KNOWN = 6  # with fewer genomes scored, there is nothing to learn yet
ELITE = 24  # the genomes that breed most; a quarter of a large population
ROUND = 24  # a larger generation is chosen in rounds, so that the cost of a genome stays the same
TUNING = 1500  # a trial earns this many steps of tuning, over the square of the genomes remembered


@dataclass(frozen=True, eq=False)
class Memory:
    """The state of guided breeding.

    Args:
        genomes: For each remembered genome, the best first, its trials by rising budget.
        rows: Their coordinates, (genomes, axes).
        targets: Their warped losses, (genomes, objectives).
        parameters: The surrogate's kernel parameters, which each generation tunes a little further.
    """

    genomes: tuple[tuple[Trial, ...], ...]
    rows: Floats
    targets: Floats
    parameters: tuple[float, ...] = ()


class _Roster:
    """A generation as it fills with genomes that are new."""

    def __init__(self, size: int, state: Memory, turn: Turn) -> None:
        self.chosen, self._size, self._tried = list(turn.initial), size, turn.tried
        self._taken = {c.text for c in (*turn.initial, *turn.pending)} | {g[0].text for g in state.genomes}

    @property
    def places(self) -> int:
        return self._size - len(self.chosen)

    def new(self, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
        met = set()
        for candidate in candidates:
            if not (candidate.text in met or candidate.text in self._taken or candidate.text in self._tried):
                met.add(candidate.text)
                yield candidate

    def add(self, candidates: Iterable[Candidate]) -> None:
        for candidate in islice(self.new(candidates), self.places):
            self.chosen.append(candidate)
            self._taken.add(candidate.text)


class Guided(Strategy[Memory]):
    """Each generation is new genomes that a Gaussian process finds promising or knows little about."""

    crossover: float = Field(default=0.7, ge=0, le=1, description="The chance that a child has two parents.")

    def start(self) -> Memory:
        return Memory((), self._rows([]), np.empty((0, 1)))

    def ask(self, state: Memory, turn: Turn) -> list[Candidate]:
        rng, size = self.rng(turn), self.settings.population
        roster = _Roster(size, state, turn)
        elite = [trials[-1] for trials in state.genomes[: max(ELITE, size // 4)] if trials[-1].is_finite]
        if elite and state.parameters:
            with one_blas_thread():
                self._fill(roster, state, turn, elite, rng)
        elif elite and not self._axes:
            roster.add(self._bred(elite, 4 * size, rng))
        roster.add(self.samples(200 + 10 * size, rng))
        # Any place left means that the space is used up. Repeats cost nothing, and end the search.
        return [*roster.chosen, *self.samples(roster.places, rng)]

    def tell(self, state: Memory, trials: Sequence[Trial]) -> Memory:
        by_text = {genome[0].text: genome for genome in state.genomes}
        for trial in trials:
            by_budget = {each.budget: each for each in (*by_text.get(trial.text, ()), trial)}
            by_text[trial.text] = tuple(by_budget[budget] for budget in sorted(by_budget))
        genomes = list(by_text.values())
        targets = self._targets(genomes)
        rows = np.vstack([state.rows, self._rows([genome[0] for genome in genomes[len(state.genomes) :]])])
        if targets.shape[1] == 1:
            order = np.argsort(targets[:, 0], kind="stable").tolist()
        else:
            places = {text: at for at, text in enumerate(by_text)}
            order = [places[t.text] for t in best_first([genome[-1] for genome in genomes], self.space)]
        kept = _worth_keeping(order, genomes)
        memory = Memory(tuple(genomes[at] for at in kept), rows[kept], targets[kept], state.parameters)
        return self._tuned(memory, trials) if self._axes and trials and len(kept) >= LEAST_KNOWN else memory

    def dump(self, state: Memory) -> Any:
        genomes = [[trial.dump() for trial in trials] for trials in state.genomes]
        return {"genomes": genomes, "targets": state.targets.tolist(), "parameters": list(state.parameters)}

    def load(self, stored: Any) -> Memory:
        if not stored["genomes"]:
            return self.start()
        genomes = tuple(tuple(Trial.load(t, self.space) for t in trials) for trials in stored["genomes"])
        fits = len(stored["parameters"]) == 2 * len(self._axes) + 2  # the user may have changed the genes
        parameters = tuple(stored["parameters"]) if fits else ()
        return Memory(genomes, self._rows([g[0] for g in genomes]), np.array(stored["targets"]), parameters)

    def _tuned(self, memory: Memory, news: Sequence[Trial]) -> Memory:
        """Each new trial pays for the same amount of tuning, and a step costs the square of the genomes."""
        earned = TUNING * len(news) / len(memory.genomes) ** 2
        steps = min(12, int(earned + stream(self.seed, "tuning", news[0].text).random()))  # rounded by lot
        kernel = Kernel(self._axes, memory.rows)
        start = np.array(memory.parameters) if memory.parameters else kernel.prior
        with one_blas_thread():
            parameters = kernel.tuned(memory.rows, memory.targets, start, steps) if steps else start
        return replace(memory, parameters=tuple(parameters.tolist()))

    @cached_property
    def _axes(self) -> list[Axis]:
        return list(self.space.axes)

    def _rows(self, entries: Sequence[Candidate | Trial]) -> Floats:
        rows = [self.space.coordinates(entry.genome) for entry in entries]
        return np.array(rows, dtype=float).reshape(len(entries), len(self._axes))

    def _fill(
        self, roster: _Roster, state: Memory, turn: Turn, elite: Sequence[Trial], rng: Generator
    ) -> None:
        acquisition = Acquisition(self._axes, state.rows, state.targets, np.array(state.parameters), rng)
        has_opaque_genes = any(not (axis.ordered or axis.grid) for axis in self._axes)
        while count := min(ROUND, roster.places):
            running = self._rows([*turn.pending, *roster.chosen][-2 * ROUND :])
            rows, parents = acquisition.climb(len(elite), count)
            moved = []
            for at in acquisition.choose(rows, count + count // 6, running):
                mother, father = (state.genomes[parent][-1] for parent in parents[at])
                if (genome := self.space.move(mother.genome, rows[at].tolist(), rng)) is not None:
                    moved.append(Candidate.of(self.space, genome, mother, father))
            # The space's own breeding adds changes of structure, and makes up for what `move` cannot do.
            shortfall = max(0, count - len(list(roster.new(moved))))
            bred = self._bred(elite, 1 + count // 4 + 4 * shortfall + 2 * count * has_opaque_genes, rng)
            if not (pool := list(roster.new([*moved, *bred]))):
                return
            # Mending and conditional genes can put a genome elsewhere than was asked, so choose again.
            roster.add(pool[at] for at in acquisition.choose(self._rows(pool), count, running))

    def _targets(self, genomes: Sequence[Sequence[Trial]]) -> Floats:
        """The warped loss of each genome in each objective, with all budgets on one scale.

        Only the best reach a higher budget, so its ranks cannot stand alone. Instead, the genomes that
        reached it trade the scores that they had from below, in the order that it gives them.
        """
        rungs: dict[float, dict[int, tuple[float, ...]]] = defaultdict(dict)
        for at, trials in enumerate(genomes):
            for trial in trials:
                rungs[trial.budget][at] = objectives(trial, self.space) if trial.is_finite else ()
        width = max([1, *(max(map(len, rung.values())) for rung in rungs.values())])
        targets = np.full((len(genomes), width), np.nan)
        for _, rung in sorted(rungs.items()):
            members = np.array(list(rung))
            table = np.array([losses or [np.inf] * width for losses in rung.values()])
            for column, losses in zip(targets.T, table.T, strict=True):
                below = np.sort(np.where(np.isnan(column[members]), warped(losses), column[members]))
                column[members] = below[np.searchsorted(np.sort(losses), losses)]
        targets[[not trials[-1].is_finite for trials in genomes]] = targets.max(axis=0, initial=0)
        return targets

    def _bred(self, parents: Sequence[Trial], count: int, rng: Generator) -> Iterator[Candidate]:
        for pair in tournaments(len(parents), (count, 2), rng):
            mother, father = parents[pair[0]], parents[pair[int(rng.random() < self.crossover)]]
            genome = (
                mother.genome if mother is father else self.space.cross(mother.genome, father.genome, rng)
            )
            yield Candidate.of(self.space, self.space.mutate(genome, rng), mother, father)


def _worth_keeping(order: list[int], genomes: Sequence[Sequence[Trial]]) -> list[int]:
    """The best genomes, the newest, and an even sample of the rest, which shows where not to look."""
    if len(order) <= REMEMBERED:
        return order
    best, rest = order[: REMEMBERED // 2], order[REMEMBERED // 2 :]
    rest = sorted(rest, key=lambda at: -genomes[at][0].number)
    newest, rest = rest[: REMEMBERED // 4], rest[REMEMBERED // 4 :]
    sample = sorted(rest, key=lambda at: zlib.crc32(genomes[at][0].text.encode()))[: REMEMBERED // 4]
    kept = {*best, *newest, *sample}
    return [at for at in order if at in kept]
