"""One search from start to model, apart from where it is stored and where it is computed.

A generation is asked of the strategy, raced on the workers, and told. With `search.lag`, so many further
generations are asked for and raced meanwhile. They are told in order, so the trials are always the same.
"""

import math
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from evo.search.driver import Overlap, Steps, Strand
from evo.search.final_model import conclude, try_out
from evo.search.folds import FoldScorer
from evo.search.fronts import front_of
from evo.search.pace import Pace
from evo.search.racing import Lineup, Race
from evo.search.result import HistoryRow, RunResult, StopRule
from evo.search.scoring import DIVERGED, LOST, GenomeScorer, Scorer
from evo.search.settings import SearchSettings
from evo.search.shelf import Shelf
from evo.search.state import Cached, State, cache_key, key_of, stop_rule
from evo.search.strategies import find_strategy
from evo.search.strategy import Turn
from evo.search.trials import Candidate, Trial, distinct, rank
from evo_core.bundle import Bundle
from evo_core.families.interface import Family, Model, Survey
from evo_core.space.interface import with_defaults
from evo_core.space.model_space import ModelSpace
from evo_core.threads import one_blas_thread
from evo_workers import TrainerError

LEAST_CACHE = 1024  # the cache is bounded, so that memory and checkpoints stay flat over a long run
FAILURES_KEPT = 100


@dataclass(frozen=True)
class Generation:
    """A generation that has just been told: the state after it, and its new trials."""

    state: State
    trials: Sequence[Trial]
    row: HistoryRow
    survey: Survey
    seconds: float
    cpu_seconds: float  # of the workers


class Loop:
    """The search of a family's genomes."""

    def __init__(
        self,
        family: Family,
        data: Bundle,
        settings: SearchSettings,
        seed: int,
        initial: Sequence[str] = (),
        shelf: Shelf | None = None,
    ) -> None:
        self.family, self.settings, self.data = family, settings, data
        space = self.family.space(data)
        self.space = with_defaults(space)
        self.genes = list(space.genes if isinstance(space, ModelSpace) else space.genome.model_fields)
        self.strategy = find_strategy(self.space, settings, seed)
        self.known: Mapping[str, Cached] = {}  # by `cache_key`: scores that need not be computed again
        self.stopped_by: StopRule | None = None
        self._shelf = shelf or Shelf()
        self.scorer: Scorer
        if (folds := self.family.cross_validation(data)) is None:
            self.scorer = GenomeScorer(self.family, self.space, data, self.settings)
        else:
            self.scorer = FoldScorer(self.family, self.space, data, self.settings, folds, self._shelf)
        self._race = Race.of(self.settings, self.space, self.scorer.kind)
        own = self.space.initial_genomes()[: self.settings.population]
        self._initial = [
            Candidate.of(self.space, genome) for genome in (*map(self.space.load, initial), *own)
        ]
        self._is_proven = type(family).__module__.startswith("evo_core.")
        self._cache: Mapping[str, Cached] = {}  # the newest state's

    def inherit(self, trials: Sequence[Trial]) -> State:
        """Return the state of a search that begins with another run's trials."""
        if not trials:
            return State()
        best_last = sorted(trials, key=rank, reverse=True)  # the cache forgets from its start
        cache = {key_of(trial): Cached.of(trial) for trial in best_last[-LEAST_CACHE:]}
        told = self._learn(State(strategy=self.strategy.start()), sorted(trials, key=lambda t: t.budget))
        return replace(told, cache=cache, inherited=len(trials))

    def evolve(
        self,
        state: State,
        on_generation: Callable[[Generation], bool | None],
        test: Bundle | None = None,
        since: float | None = None,
    ) -> Steps[State]:
        """Return the state at which a stopping rule holds, and note the rule in `stopped_by`."""
        pace = Pace(self.scorer, self.settings.time_budget, since or time.monotonic())
        overlap, races = Overlap(), deque[Strand[list[Trial]]]()
        while (rule := stop_rule(state, self.settings)) is None:
            memory = yield from overlap.wait(overlap.start(self.scorer.review(state)))
            state = self._ask_ahead(replace(state, memory=memory))
            if not races:
                if not (pace.has_time_for(1) or (yield from pace.fit_and_see(state))):
                    rule = "time_budget"
                    break
                state, race = self._within_evaluations(state)
                races.append(overlap.start(race.run(state.pending[0], self._score)))
            while self._may_overlap(state, len(races)) and pace.has_time_for(len(races) + 1):
                races.append(overlap.start(self._race.run(state.pending[len(races)], self._score)))
            raced = yield from overlap.wait(races.popleft())
            generation = self._tell(state, raced, pace.note_generation(), overlap.take_cpu_seconds())
            state = generation.state
            if test and state.finalists and not self._is_proven and not stop_rule(state, self.settings):
                self._is_proven = yield from overlap.wait(overlap.start(try_out(self.scorer, state, test)))
            is_stopped = on_generation(generation)
            self._shelf.prune(set(map(key_of, state.kept)))
            if is_stopped:
                rule = stop_rule(state, self.settings) or "callback"
                break
            yield from overlap.wait(overlap.start(pace.plan(state)))
        self.stopped_by = rule
        return state

    def conclude(self, state: State, test: Bundle) -> Steps[tuple[Model, RunResult]]:
        """Return the final model and the run's result."""
        return conclude(self.scorer, state, test, self.stopped_by)

    def _ask_ahead(self, state: State) -> State:
        """Even past the last generation, so that an extended run goes on as a longer one would have."""
        size, self._cache = self.settings.population, state.cache
        told = self.strategy.start() if state.strategy is None else state.strategy
        pending, tried = list(state.pending), _Tried(state.cache, self._race.budgets)
        while len(pending) <= self.settings.lag:
            generation = state.generation + len(pending)
            initial = self._initial[generation * size : (generation + 1) * size]
            waiting = [candidate for lineup in pending for candidate in lineup.candidates]
            with one_blas_thread():
                candidates = self.strategy.ask(told, Turn(generation, initial, waiting, tried))
            given = {candidate.text for candidate in initial}
            opening = [at for at, candidate in enumerate(candidates) if candidate.text in given]
            candidates = list(self.scorer.amend(candidates, state))
            exempt = [c.text for c in candidates if cache_key(c.text, 1) in state.cache]
            pending.append(
                Lineup(tuple(candidates), frozenset([*exempt, *(candidates[at].text for at in opening)]))
            )
        return replace(state, strategy=told, pending=tuple(pending))

    def _may_overlap(self, state: State, under_way: int) -> bool:
        last, limit = self.settings.last_generation or math.inf, self.settings.evaluations
        if under_way >= len(state.pending) or state.generation + under_way >= last:
            return False
        most = sum(map(self._race.most_trials, state.pending[: under_way + 1]))
        return limit is None or (state.evaluations + most <= limit and not state.is_cut)

    def _within_evaluations(self, state: State) -> tuple[State, Race]:
        """The next generation and its race, cut short if they could go past `search.evaluations`."""
        if self.settings.evaluations is None:
            return state, self._race
        left, (lineup, *later) = self.settings.evaluations - state.evaluations, state.pending
        race = self._race if left >= len(self._race.budgets) else replace(self._race, budgets=(1.0,))

        def need(count: int) -> int:
            first = lineup._replace(candidates=lineup.candidates[:count])
            return race.most_trials(first, lambda text, budget: cache_key(text, budget) in state.cache)

        if race is self._race and need(len(lineup.candidates)) <= left:
            return state, race
        count = bisect_right(range(1, len(lineup.candidates) + 1), left, key=need)
        cut = lineup._replace(candidates=lineup.candidates[:count])
        return replace(state, pending=(cut, *later), is_cut=True), race

    def _score(self, candidates: Sequence[Candidate], budget: float) -> Steps[list[Trial]]:
        keys = [cache_key(candidate.text, budget) for candidate in candidates]
        known = [self._cache.get(key) or self.known.get(key) for key in keys]
        new = [candidate for candidate, score in zip(candidates, known, strict=True) if score is None]
        fresh = iter((yield from self.scorer.score(new, budget)))
        scores = [score or next(fresh) for score in known]
        return [
            Trial(genome, text, s.fitness, budget, parents=parents, scores=s.scores, failure=s.failure)
            for (genome, text, parents, *_), s in zip(candidates, scores, strict=True)
        ]

    def _tell(self, state: State, raced: Sequence[Trial], seconds: float, cpu_seconds: float) -> Generation:
        """Only here does a trial count as new and get its number, however its score was come by."""
        cache, trials, new, generation = dict(state.cache), [], list[Trial](), state.generation + 1
        for trial in raced:
            if earlier := cache.pop(key := key_of(trial), None):
                trial = replace(trial, parents=(), **earlier._asdict())
            else:
                number = state.inherited + state.evaluations + len(new) + 1
                new.append(trial := replace(trial, number=number, generation=generation))
            cache[key] = Cached.of(trial)
            trials.append(trial)
        if not state.evaluations and len(new) > 1 and all(trial.failure == LOST for trial in new):
            raise TrainerError("Every genome tried kills or hangs its worker.")
        failed = [trial.text for trial in new if trial.failure not in (None, DIVERGED)]
        told, (lineup, *pending) = self._learn(state, trials), state.pending
        is_better = told.finalists[:1] != state.finalists[:1] or any(
            trial.scores and trial.generation == generation for trial in told.front
        )
        state = replace(
            told,
            generation=generation,
            pending=tuple(pending),
            cache=dict(islice(cache.items(), max(0, len(cache) - max(LEAST_CACHE, 2 * len(raced))), None)),
            evaluations=state.evaluations + len(new),
            improved_at=generation if is_better else state.improved_at,
            active_at=generation if new else state.active_at,
            failed=(*state.failed, *failed)[-FAILURES_KEPT:],
        )
        survey = self.space.survey([candidate.genome for candidate in lineup.candidates])
        members = trials[: len(lineup.candidates)]
        lowest = min(member.budget for member in members)
        fitness = sorted(member.fitness for member in members if member.budget == lowest)
        row = HistoryRow(
            generation=generation,
            best=state.finalists[0].fitness if state.finalists else math.inf,
            median=fitness[(len(fitness) - 1) // 2],
            diversity=round(survey.diversity, 6),
            evaluations=state.evaluations,
            diverged=sum(not member.is_finite for member in members),
            failed=len(failed),
        )
        return Generation(state, new, row, survey, seconds, cpu_seconds)

    def _learn(self, state: State, trials: Sequence[Trial]) -> State:
        sound = sorted((trial for trial in trials if trial.budget == 1 and trial.is_finite), key=rank)
        ranked = sorted(distinct([*state.finalists, *sound]), key=rank)
        shortlist = self.space.shortlist([trial.genome for trial in ranked]) if ranked else ()
        merits = zip(trials, self.scorer.merits(state, trials), strict=True)
        judged = [
            trial if merit == trial.fitness else replace(trial, fitness=merit) for trial, merit in merits
        ]
        with one_blas_thread():
            told = self.strategy.tell(state.strategy, judged)
        return replace(
            state,
            strategy=told,
            finalists=tuple(ranked[at] for at in shortlist),
            front=front_of([*state.front, *sound], self.space),
            kept=self.scorer.keep(state.kept, trials),
        )


@dataclass(frozen=True)
class _Tried:
    cache: Mapping[str, Cached]
    budgets: Sequence[float]

    def __contains__(self, text: object) -> bool:
        return any(cache_key(str(text), budget) in self.cache for budget in {self.budgets[0], 1})
