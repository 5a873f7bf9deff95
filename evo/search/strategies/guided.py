"""Guided breeding: breed many children, and let a model of the past trials choose the generation.

This is surrogate-assisted evolution (Jin, 2011). Making a genome costs far more than predicting its score,
so most children are bred as rows of coordinates, and only the promising ones become genomes. The model finds
the right region fast, but cannot resolve a minimum finely. So in a long search CMA-ES takes turns with it.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator
from pydantic import Field

from evo.search.acquisition import Acquisition, tournaments
from evo.search.cma import NARROWEST, WIDEST, Distribution
from evo.search.fronts import best_first
from evo.search.strategy import Strategy, Turn
from evo.search.surrogate import Kernel, Surrogate
from evo.search.targets import constraint_targets, loss_targets
from evo.search.trials import Candidate, Trial, distinct, rank
from evo_core.randomness import stream
from evo_core.space.interface import Axis
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

REMEMBERED = 160  # genomes; the surrogate costs their cube
LEAST_KNOWN = 6  # with fewer genomes scored, there is nothing to learn yet
ELITE = 24  # the genomes that breed most; a quarter of a large population
ROUND = 24  # a larger generation is chosen in rounds, so that the cost of a genome stays the same
TUNING = 1500  # a trial earns this many steps of tuning, over the square of the genomes remembered
WARM_UP = 20  # generations of 12 or more before CMA-ES has a turn; a smaller one counts in proportion
LONGEST_TURN = 16  # generations of CMA-ES for each of the surrogate's, if all genes are continuous
MOST_FREE = 100  # axes; CMA-ES needs trials by their square
LEADERS = 6  # the surrogate keeps its turn while it gains more than lies between so many of the best


@dataclass(frozen=True, eq=False)
class Memory:
    """The state of guided breeding.

    Args:
        genomes: For each remembered genome, the best first, its trials by rising budget.
        rows: Their coordinates, (genomes, axes).
        targets: Their warped losses, (genomes, objectives).
        parameters: The surrogate's kernel parameters, which each generation tunes a little further.
        hints: Another run's trials, whose surrogate says what to expect before this run's own do.
        experience: The surrogate's trials, of which a generation counts 12 at most.
        cma: The distribution of CMA-ES, once it has begun.
        turns: How many generations CMA-ES is to propose before the surrogate has its next.
    """

    genomes: tuple[tuple[Trial, ...], ...]
    rows: Floats
    targets: Floats
    parameters: tuple[float, ...] = ()
    hints: "Memory | None" = None
    experience: int = 0
    cma: Distribution | None = None
    turns: int = 0

    @property
    def trials(self) -> list[Trial]:
        """Each genome's trial at its highest budget."""
        return [trials[-1] for trials in self.genomes]


class _Offspring:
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

    def inform(self, state: Memory, hints: Sequence[Trial]) -> Memory:
        # Numbers of another run must not become parents in this one.
        told = self._remembered(self.start(), [replace(hint, number=0) for hint in hints]) if hints else state
        if not (self._axes and len(told.genomes) >= LEAST_KNOWN):
            return state
        with one_blas_thread():
            told = self._tuned(told, 24)
        return replace(state, hints=told, parameters=told.parameters)

    def ask(self, state: Memory, turn: Turn) -> list[Candidate]:
        rng, size = self.rng(turn), self.settings.population
        offspring = _Offspring(size, state, turn)
        elite = [trial for trial in state.trials[: max(ELITE, size // 4)] if trial.is_finite]
        with one_blas_thread():
            if elite and state.cma and state.turns:
                offspring.add(self._drawn(state.cma, elite[0], size, rng))
            if elite and state.parameters and offspring.places:
                self._fill(offspring, state, turn, elite, rng)
        if elite and not state.parameters:
            offspring.add(self._bred(elite, 4 * size, rng))
        offspring.add(self.samples(200 + 10 * size, rng))
        # Any place left means that the space is used up. Repeats cost nothing, and end the search.
        return [*offspring.chosen, *self.samples(offspring.places, rng)]

    def tell(self, state: Memory, trials: Sequence[Trial]) -> Memory:
        if not trials:
            return state
        with one_blas_thread():
            if state.cma and (drawn := self._drawn_among(trials, state, state.cma)):
                return self._after_cma(state, state.cma, trials, drawn)
            told = self._remembered(state, trials)
            if self._axes and len(told.genomes) >= LEAST_KNOWN:
                # Each new trial pays for the same tuning, and a step costs the square of the genomes.
                earned = TUNING * len(trials) / len(told.genomes) ** 2
                lot = stream(self.seed, "tuning", trials[0].text).random()
                told = self._tuned(told, min(12, int(earned + lot)))
            return self._scheduled(state, replace(told, experience=state.experience + min(len(trials), 12)))

    def dump(self, state: Memory) -> Any:
        return {
            "genomes": [[trial.dump() for trial in trials] for trials in state.genomes],
            "targets": state.targets.tolist(),
            "parameters": list(state.parameters),
            "hints": state.hints and self.dump(state.hints),
            "experience": state.experience,
            "cma": state.cma and state.cma.dump(),
            "turns": state.turns,
        }

    def load(self, stored: Any) -> Memory:
        genomes = tuple(tuple(Trial.load(t, self.space) for t in trials) for trials in stored["genomes"])
        targets = np.array(stored["targets"]) if genomes else np.empty((0, 1))
        memory = Memory(
            genomes, self._rows([g[0] for g in genomes]), targets, (), None, stored.get("experience", 0)
        )
        if len(stored["parameters"]) not in (0, 2 * len(self._axes) + 2):  # the user has changed the genes
            return memory
        return replace(
            memory,
            parameters=tuple(stored["parameters"]),
            hints=self.load(stored["hints"]) if stored.get("hints") else None,
            cma=Distribution.load(stored["cma"]) if stored.get("cma") else None,
            turns=stored.get("turns", 0),
        )

    @cached_property
    def _axes(self) -> list[Axis]:
        return list(self.space.axes)

    def _rows(self, entries: Sequence[Candidate | Trial]) -> Floats:
        rows = [self.space.coordinates(entry.genome) for entry in entries]
        return np.array(rows, dtype=float).reshape(len(entries), len(self._axes))

    def _remembered(self, state: Memory, trials: Sequence[Trial]) -> Memory:
        by_text = {genome[0].text: genome for genome in state.genomes}
        for trial in trials:
            by_budget = {each.budget: each for each in (*by_text.get(trial.text, ()), trial)}
            by_text[trial.text] = tuple(by_budget[budget] for budget in sorted(by_budget))
        genomes = list(by_text.values())
        targets = loss_targets(genomes, self.space)
        rows = np.vstack([state.rows, self._rows([genome[0] for genome in genomes[len(state.genomes) :]])])
        if targets.shape[1] == 1:
            violations = np.array([g[-1].violation if g[-1].is_finite else np.inf for g in genomes])
            order = np.lexsort((targets[:, 0], violations)).tolist()
        else:
            places = {text: at for at, text in enumerate(by_text)}
            order = [places[t.text] for t in best_first([genome[-1] for genome in genomes], self.space)]
        kept = _worth_keeping(order, genomes)
        return replace(
            state, genomes=tuple(genomes[at] for at in kept), rows=rows[kept], targets=targets[kept]
        )

    def _tuned(self, state: Memory, steps: int) -> Memory:
        kernel = Kernel(self._axes, state.rows)
        state = replace(state, parameters=state.parameters or tuple(kernel.prior.tolist()))
        if not steps:
            return state
        targets = self._surrogate(state).residuals if state.hints else _all_targets(state)
        tuned = kernel.tuned(state.rows, targets, np.array(state.parameters), steps)
        return replace(state, parameters=tuple(tuned.tolist()))

    def _surrogate(self, state: Memory) -> Surrogate:
        is_alike = state.hints and state.hints.targets.shape[1] == state.targets.shape[1]
        earlier = self._surrogate(state.hints) if state.hints and is_alike else None
        kernel, objectives = Kernel(self._axes, state.rows), state.targets.shape[1]
        trend = (lambda rows: earlier.means(rows)[:, :objectives]) if earlier else None
        return Surrogate(kernel, np.array(state.parameters), state.rows, _all_targets(state), trend)

    def _fill(
        self, offspring: _Offspring, state: Memory, turn: Turn, elite: Sequence[Trial], rng: Generator
    ) -> None:
        acquisition = Acquisition(self._axes, state.rows, state.targets, self._surrogate(state), rng)
        has_opaque_genes = any(not (axis.ordered or axis.grid) for axis in self._axes)
        while count := min(ROUND, offspring.places):
            running = self._rows([*turn.pending, *offspring.chosen][-2 * ROUND :])
            rows, parents = acquisition.climb(len(elite), count)
            moved = []
            for at in acquisition.choose(rows, count + count // 6, running):
                mother, father = (state.genomes[parent][-1] for parent in parents[at])
                if (genome := self.space.move(mother.genome, rows[at].tolist(), rng)) is not None:
                    moved.append(Candidate.of(self.space, genome, mother, father))
            # The space's own breeding adds changes of structure, and makes up for what `move` cannot do.
            shortfall = max(0, count - len(list(offspring.new(moved))))
            bred = self._bred(elite, 1 + count // 4 + 4 * shortfall + 2 * count * has_opaque_genes, rng)
            if not (pool := list(offspring.new([*moved, *bred]))):
                return
            # Mending and conditional genes can put a genome elsewhere than was asked, so choose again.
            offspring.add(pool[at] for at in acquisition.choose(self._rows(pool), count, running))

    def _bred(self, parents: Sequence[Trial], count: int, rng: Generator) -> Iterator[Candidate]:
        for pair in tournaments(len(parents), (count, 2), rng):
            mother, father = parents[pair[0]], parents[pair[int(rng.random() < self.crossover)]]
            genome = (
                mother.genome if mother is father else self.space.cross(mother.genome, father.genome, rng)
            )
            yield Candidate.of(self.space, self.space.mutate(genome, rng), mother, father)

    def _drawn(self, cma: Distribution, best: Trial, count: int, rng: Generator) -> Iterator[Candidate]:
        """They come from a distribution and have no parents, by which `tell` knows them."""
        for _ in range(10):  # the genome's validators may refuse some
            for row in cma.rows(count, rng):
                if (genome := self.space.move(best.genome, row.tolist(), rng)) is not None:
                    yield Candidate.of(self.space, genome)

    def _drawn_among(self, trials: Sequence[Trial], state: Memory, cma: Distribution) -> list[Trial]:
        known, bred = {g[0].text for g in state.genomes}, {trial.text for trial in trials if trial.parents}
        new = [t for t in distinct(trials) if not (t.text in known or t.text in bred or t.repeat)]
        return [trial for trial, row in zip(new, self._rows(new), strict=True) if cma.holds(row)]

    def _after_cma(
        self, state: Memory, cma: Distribution, trials: Sequence[Trial], drawn: list[Trial]
    ) -> Memory:
        cma = cma.told(self._rows(drawn), [tuple(map(float, rank(trial)[:4])) for trial in drawn])
        # Its children lie close together, and all of them would crowd the rest out of the memory.
        forgotten = {trial.text for trial in sorted(drawn, key=rank)[2:]}
        state = self._remembered(state, [trial for trial in trials if trial.text not in forgotten])
        if cma.is_spent:
            cma = cma.restarted(stream(self.seed, "restart", trials[0].text))
        return replace(state, cma=cma, turns=max(0, state.turns - 1))

    def _scheduled(self, before: Memory, state: Memory) -> Memory:
        """After a generation of the surrogate's: it goes on while it gains, and then CMA-ES has a turn."""
        best, row, cma = state.trials[0], state.rows[0], state.cma
        if (
            state.experience < 12 * WARM_UP
            or state.targets.shape[1] > 1
            or not (best.is_finite and state.parameters)
        ):
            return state
        varied = [at for at, axis in enumerate(self._axes) if len(axis.grid) != 1 and not np.isnan(row[at])]
        free = [at for at in varied if self._axes[at].ordered and not self._axes[at].grid]
        if not 0 < len(free) <= MOST_FREE:
            return replace(state, cma=None, turns=0)
        leaders = before.trials[:LEADERS] or [best]
        is_new = best.text != leaders[0].text
        if cma is None or not cma.holds(row):
            spread = np.sqrt(np.nanmean((state.rows[:ELITE, free] - row[free]) ** 2))
            cma = Distribution.around(row, free, float(np.clip(spread, NARROWEST, WIDEST)))
        elif is_new:
            cma = cma.following(row)
        has_gained = is_new and leaders[0].fitness - best.fitness > leaders[-1].fitness - leaders[0].fitness
        share = len(free) / len(varied) * LONGEST_TURN / (LONGEST_TURN + 1)
        lot = stream(self.seed, "turns", state.experience).random()
        return replace(state, cma=cma, turns=0 if has_gained else int(share / (1 - share) + lot))


def _all_targets(state: Memory) -> Floats:
    return np.hstack([state.targets, constraint_targets(state.trials)])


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
