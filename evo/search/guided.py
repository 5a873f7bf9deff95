"""Guided breeding: breed many children, and let a model of the past trials choose the generation.

This is surrogate-assisted evolution (Jin, 2011). Making a genome costs far more than predicting its score,
so most children are bred as rows of coordinates, and only the promising ones become genomes.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.random import Generator

from evo.search.fronts import best_first, objectives
from evo.search.strategy import Strategy, Turn
from evo.search.surrogate import Kernel, Surrogate, normal_scores
from evo.search.trials import Candidate, Trial
from evo_core.genes.kinds import Axis
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices

REMEMBERED = 192  # genomes; the surrogate costs their cube
LEAST_KNOWN = 6  # with fewer genomes scored, there is nothing to learn yet
PARENTS = 24
ROUND = 24  # a larger generation is chosen in rounds, so that the cost of a genome stays the same
BROOD = 25  # rows bred for each place, in each step of the climb
CLIMBS = 2
OPTIMISM = 1.3  # standard deviations
SHORT = 1.5
BELIEF = 1.0


@dataclass(frozen=True, eq=False)
class Memory:
    """The state of guided breeding.

    Args:
        genomes: For each remembered genome, the best first, its trials by rising budget.
        rows: Their coordinates, (genomes, axes).
        parameters: The surrogate's kernel parameters, which each generation tunes a little further.
    """

    genomes: tuple[tuple[Trial, ...], ...]
    rows: Floats
    parameters: tuple[float, ...] = ()


class Guided(Strategy[Memory]):
    """Each generation is new genomes that a Gaussian process finds promising or knows little about."""

    def start(self) -> Memory:
        return Memory((), self._rows([]))

    def ask(self, state: Memory, turn: Turn) -> list[Candidate]:
        rng, size = self.rng(turn), self.settings.population
        taken = {each.text for each in chain(turn.initial, turn.pending, (g[0] for g in state.genomes))}
        chosen = list(turn.initial)

        def new(candidates: Iterable[Candidate]) -> Iterable[Candidate]:
            met = set()
            for candidate in candidates:
                if not (candidate.text in met or candidate.text in taken or candidate.text in turn.tried):
                    met.add(candidate.text)
                    yield candidate

        def add(candidates: Iterable[Candidate]) -> int:
            added = list(islice(new(candidates), size - len(chosen)))
            chosen.extend(added)
            taken.update(candidate.text for candidate in added)
            return len(added)

        parents = [trials[-1] for trials in state.genomes[: max(PARENTS, size // 4)] if trials[-1].is_finite]
        if parents and state.parameters:
            with one_blas_thread():
                guide = _Guide(self._axes, state, self._targets(state.genomes), rng)
                while count := min(ROUND, size - len(chosen)):
                    running = self._rows([*turn.pending, *chosen][-2 * ROUND :])
                    pool = list(new(self._moved(guide, parents, count, running, rng)))
                    bred = count // 3 + 4 * max(0, count - len(pool)) + 2 * count * guide.has_opaque_genes
                    pool = list(new([*pool, *self._bred(parents, bred, rng)]))
                    if not add(pool[at] for at in guide.choose(self._rows(pool), count, running)):
                        break
        elif parents and not self._axes:
            add(self._bred(parents, 4 * size, rng))
        add(Candidate.of(self.space, self.space.sample(rng)) for _ in range(200 + 10 * size))
        # The space is used up, or nearly. Repeats cost nothing, and the loop stops if nothing else comes.
        repeats = range(size - len(chosen))
        return chosen + [Candidate.of(self.space, self.space.sample(rng)) for _ in repeats]

    def tell(self, state: Memory, trials: Sequence[Trial]) -> Memory:
        by_text = {genome[0].text: genome for genome in state.genomes}
        for trial in trials:
            by_budget = {each.budget: each for each in (trial, *by_text.get(trial.text, ()))}
            by_text[trial.text] = tuple(by_budget[budget] for budget in sorted(by_budget))
        genomes = list(by_text.values())
        targets = self._targets(genomes)
        if targets.shape[1] == 1:
            order = np.argsort(targets[:, 0], kind="stable").tolist()
        else:
            places = {text: at for at, text in enumerate(by_text)}
            order = [places[t.text] for t in best_first([genome[-1] for genome in genomes], self.space)]
        order = _worth_keeping(order, genomes)
        known = len(state.genomes)
        rows = np.array(
            [state.rows[at] if at < known else self.space.coordinates(genomes[at][0].genome) for at in order],
            dtype=float,
        ).reshape(len(order), len(self._axes))
        kept = tuple(genomes[at] for at in order)
        if not self._axes or len(kept) < LEAST_KNOWN:
            return Memory(kept, rows)
        with one_blas_thread():
            kernel = Kernel(self._axes, rows)
            steps = int(np.clip(len(trials) * 2500 / len(kept) ** 2, 1, 12))  # a step costs about the square
            start = np.array(state.parameters) if state.parameters else kernel.prior
            parameters = kernel.tuned(rows, self._targets(kept), start, steps)
        return Memory(kept, rows, tuple(parameters.tolist()))

    def dump(self, state: Memory) -> Any:
        genomes = [[trial.dump() for trial in trials] for trials in state.genomes]
        return {"genomes": genomes, "parameters": list(state.parameters)}

    def load(self, stored: Any) -> Memory:
        genomes = tuple(tuple(Trial.load(t, self.space) for t in trials) for trials in stored["genomes"])
        fits = len(stored["parameters"]) == 2 * len(self._axes) + 2  # the user may have changed the genes
        return Memory(genomes, self._rows([g[0] for g in genomes]), tuple(stored["parameters"] * fits))

    @cached_property
    def _axes(self) -> list[Axis]:
        return [Axis(*axis) for axis in self.space.axes]

    def _rows(self, entries: Sequence[Candidate | Trial]) -> Floats:
        rows = [self.space.coordinates(entry.genome) for entry in entries]
        return np.array(rows, dtype=float).reshape(len(entries), len(self._axes))

    def _targets(self, genomes: Sequence[Sequence[Trial]]) -> Floats:
        """The normal score of each genome in each objective, with all budgets on one scale.

        Only the best reach a higher budget, so its ranks cannot stand alone. Instead, the genomes that
        reached it trade the scores that they had from below, in the order that it gives them.
        """
        scored = [
            (at, trial.budget, objectives(trial, self.space) if trial.is_finite else None)
            for at, trials in enumerate(genomes)
            for trial in trials
        ]
        width = max((len(losses) for _, _, losses in scored if losses), default=1)
        targets = np.full((len(genomes), width), np.nan)
        for budget in sorted({budget for _, budget, _ in scored}):
            members = [at for at, other, _ in scored if other == budget]
            table = np.array([losses or [np.inf] * width for _, other, losses in scored if other == budget])
            for column, losses in zip(targets.T, table.T, strict=True):
                own = normal_scores(losses)
                below = np.sort(np.where(np.isnan(column[members]), own, column[members]))
                column[members] = below[np.searchsorted(np.sort(losses), losses)]
        targets[[not trials[-1].is_finite for trials in genomes]] = targets.max(axis=0, initial=0)
        return targets

    def _bred(self, parents: Sequence[Trial], count: int, rng: Generator) -> Iterable[Candidate]:
        """Children by the space's own crossover and mutation, which know its structure."""
        for pair in _tournaments(len(parents), (count, 2), rng):
            mother, father = parents[pair[0]], parents[pair[int(rng.random() < self.settings.crossover)]]
            genome = (
                mother.genome if mother is father else self.space.cross(mother.genome, father.genome, rng)
            )
            yield Candidate.of(self.space, self.space.mutate(genome, rng), mother, father)

    def _moved(
        self, guide: "_Guide", parents: Sequence[Trial], count: int, running: Floats, rng: Generator
    ) -> Iterable[Candidate]:
        """Children at the coordinates that the guide finds best, if the space can make genomes of them."""
        if not hasattr(self.space, "move"):
            return
        rows, pairs = guide.climb(len(parents), count)
        for at in guide.choose(rows, int(SHORT * count), running):
            mother, father = parents[pairs[at, 0]], parents[pairs[at, 1]]
            if (genome := self.space.move(mother.genome, rows[at].tolist(), rng)) is not None:
                yield Candidate.of(self.space, genome, mother, father)


class _Guide:
    """Breeds and chooses among rows of coordinates."""

    def __init__(self, axes: Sequence[Axis], memory: Memory, targets: Floats, rng: Generator) -> None:
        self._axes, self._known, self._rng, self._ideal = axes, memory.rows, rng, targets.min(axis=0)
        self._surrogate = Surrogate(
            Kernel(axes, memory.rows), np.array(memory.parameters), memory.rows, targets
        )
        self._ordered = np.array([axis.ordered for axis in axes])
        self._free = self._ordered | [len(axis.grid) > 1 for axis in axes]
        self.has_opaque_genes = any(not (axis.ordered or axis.grid) for axis in axes)

    def climb(self, parents: int, count: int) -> tuple[Floats, Indices]:
        """Promising new rows, and the parents of each. The best of one brood breed the next."""
        rows, pairs = self._known[:parents], np.arange(parents).repeat(2).reshape(-1, 2)
        met = {row.tobytes() for row in self._known}
        best, best_pairs, hopes = rows[:0], pairs[:0], np.empty((0, len(self._ideal)))
        for _ in range(CLIMBS):
            mothers, fathers = _tournaments(len(rows), (2, BROOD * max(count, 4)), self._rng)
            brood = self._children(rows[mothers], rows[fathers])
            new = list(
                {key: at for at, row in enumerate(brood) if (key := row.tobytes()) not in met}.values()
            )
            if not new:
                break
            met.update(row.tobytes() for row in brood[new])
            forecast = self._surrogate.forecast(brood[new])
            hopes = np.vstack([hopes, forecast.means - OPTIMISM * np.sqrt(forecast.variances)[:, None]])
            best = np.vstack([best, brood[new]])
            best_pairs = np.vstack([best_pairs, np.c_[pairs[mothers, 0], pairs[fathers, 0]][new]])
            order = self._ranked(hopes)
            rows, pairs = best[order[: 2 * count]], best_pairs[order[: 2 * count]]
        order = self._ranked(hopes)[: 12 * count]
        return best[order], best_pairs[order]

    def choose(self, rows: Floats, count: int, running: Floats) -> list[int]:
        """The places of the best rows. Each counts as observed once it is chosen, so that they spread.

        This is GP-BUCB (Desautels, Krause and Burdick, 2014).
        """
        if not len(rows):
            return []
        forecast = self._surrogate.forecast(np.vstack([running, rows]))
        covariances, variances = self._surrogate.covariances(forecast), forecast.variances.copy()
        chosen: list[int] = []
        shrunk = np.zeros((len(running) + count, len(variances)))
        for step in range(len(running) + min(count, len(rows))):
            at = step
            if step >= len(running):
                hopes = self._blend(forecast.means - OPTIMISM * np.sqrt(variances)[:, None])
                hopes[chosen] = np.inf
                at = int(hopes.argmin())
            chosen.append(at)
            shared = covariances[at] - shrunk[:step, at] @ shrunk[:step]
            shrunk[step] = shared / np.sqrt(variances[at] + BELIEF * self._surrogate.noise + 1e-6)
            variances = np.maximum(variances - shrunk[step] ** 2, 0)
        return [at - len(running) for at in chosen[len(running) :]]

    def _blend(self, hopes: Floats) -> Floats:
        """One number for each row. Several objectives get random weights, as in ParEGO (Knowles, 2006)."""
        if hopes.shape[1] == 1:
            return hopes[:, 0]
        weighted = (hopes - self._ideal) * self._rng.dirichlet(np.full(hopes.shape[1], 0.5))
        blend: Floats = weighted.max(axis=1) + 0.05 * weighted.sum(axis=1)
        return blend

    def _ranked(self, hopes: Floats) -> Indices:
        """Places, best first; with several objectives, by the best rank under any of a few blends."""
        ranks = [self._blend(hopes).argsort(kind="stable").argsort() for _ in range(8 * hopes.shape[1] - 7)]
        return np.argsort(np.min(ranks, axis=0), kind="stable")

    def _children(self, mothers: Floats, fathers: Floats) -> Floats:
        rng, shape = self._rng, mothers.shape
        each = (len(mothers), 1)
        fathers = np.where(np.isnan(fathers) | ~self._free, mothers, fathers)
        children = np.where(rng.random(shape) < 0.5 * (rng.random(each) < 0.5), fathers, mothers)
        # A quarter lie on the line through their parents, which follows a valley that runs across the axes.
        on_line = (rng.random(each) < 0.25) & self._ordered & ~np.isnan(mothers)
        children = np.where(on_line, mothers + rng.uniform(-1, 1, each) * (fathers - mothers), children)
        active = ~np.isnan(children) & self._free
        rates = np.maximum(active.sum(axis=1, keepdims=True), 1) ** -np.sqrt(rng.random(each))
        mutated = (rng.random(shape) < rates) & active
        jumps = rng.standard_normal(shape) * 0.5 * 1000 ** -(rng.random(each) ** 2)
        children = np.where(self._ordered, np.clip(children + mutated * jumps, 0, 1), children)
        for at, axis in enumerate(self._axes):
            if axis.grid:
                grid, column, changed = np.array(axis.grid), children[:, at], mutated[:, at]
                levels = np.searchsorted((grid[1:] + grid[:-1]) / 2, column)
                steps = rng.integers(len(grid), size=len(column))
                if axis.ordered:  # half go to a neighbour, since a small jump would round back
                    near = np.clip(levels + np.sign(jumps[:, at]).astype(int), 0, len(grid) - 1)
                    steps = np.where(np.abs(jumps[:, at]) < 0.1, near, steps)
                column[:] = np.where(np.isnan(column), column, grid[np.where(changed, steps, levels)])
        return children


def _tournaments(entrants: int, shape: tuple[int, int], rng: Generator) -> Indices:
    """The entrants are sorted, so the lowest place drawn wins."""
    winners: Indices = rng.integers(entrants, size=(*shape, 3)).min(axis=2)
    return winners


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
