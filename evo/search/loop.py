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

from evo.search import caution, noise
from evo.search.driver import Overlap, Steps, Strand
from evo.search.final_model import conclude, try_out
from evo.search.folds import FoldScorer
from evo.search.fronts import front_of
from evo.search.objective import ObjectiveScorer
from evo.search.pace import Pace
from evo.search.racing import Population, Race, Relay, budgets_of
from evo.search.result import HistoryRow, RunResult, StopRule
from evo.search.scoring import DIVERGED, LOST, GenomeScorer, Scorer
from evo.search.settings import SearchSettings
from evo.search.shelf import Shelf
from evo.search.state import Cached, State, cache_key, key_of, stop_rule
from evo.search.strategies import find_strategy
from evo.search.strategy import Turn
from evo.search.trials import Candidate, Trial, distinct, rank
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Family, Model, Survey
from evo_core.families.objective import ObjectiveFamily
from evo_core.families.running_trial import Logged
from evo_core.randomness import stream
from evo_core.space.interface import with_defaults
from evo_core.space.model_space import ModelSpace
from evo_core.threads import one_blas_thread
from evo_workers import TrainerError

LEAST_CACHE = 1024  # the cache is bounded, so that memory and checkpoints stay flat over a long run
FAILURES_KEPT = 100
WORDS = ("learner", "architecture")  # of what a space says of a genome, these go into the table of trials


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
        self._seed, self._is_stepwise = seed, settings.method == "pbt"
        self.scorer = self._scorer()
        self.scorer.finished = self._shelf.finished
        budgets = self.scorer.distinct_budgets(budgets_of(settings))
        self._race = (Relay if self._is_stepwise else Race)(
            budgets, settings.reduction, self.space, self.scorer.kind
        )
        own = self.space.initial_genomes()[: self.settings.population]
        self._initial = [
            Candidate.of(self.space, genome) for genome in (*map(self.space.load, initial), *own)
        ]
        self._is_proven = type(family).__module__.startswith("evo_core.")
        self.space.anchor([candidate.genome for candidate in self._initial])
        self._has_words = not isinstance(family, ObjectiveFamily)
        self._cache: Mapping[str, Cached] = {}  # the newest state's

    def inherit(self, trials: Sequence[Trial], hints: Sequence[Trial] = ()) -> State:
        """Return the state of a search that begins with another run's trials, or with hints from them."""
        with one_blas_thread():
            state = State(strategy=self.strategy.inform(self.strategy.start(), hints)) if hints else State()
        if not trials:
            return state
        state = state if hints else State(strategy=self.strategy.start())
        best_last = sorted(trials, key=rank, reverse=True)  # the cache forgets from its start
        cache = {key_of(trial): Cached.of(trial) for trial in best_last[-LEAST_CACHE:]}
        told = self._learn(state, sorted(trials, key=lambda t: t.budget))
        return replace(told, cache=cache, inherited=len(trials))

    def enqueue(self, state: State, texts: Sequence[str]) -> State:
        """Return a state whose next generations open with these genomes."""
        if self._is_stepwise and texts and any(trial.budget < 1 for trial in state.kept):
            raise UserError(
                "A population that is halfway through its training can take no new initial genome."
            )
        return replace(state, queued=tuple(dict.fromkeys([*state.queued, *texts])))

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
            self._shelf.finished.settle(state.cache)
            self._shelf.prune(self.scorer.needs(state))
            if is_stopped:
                rule = stop_rule(state, self.settings) or "callback"
                break
            yield from overlap.wait(overlap.start(pace.plan(state)))
        self.stopped_by = rule
        return state

    def conclude(self, state: State, test: Bundle) -> Steps[tuple[Model, RunResult]]:
        """Return the final model and the run's result."""
        outcome = yield from conclude(self.scorer, state, test, self.stopped_by)
        self._shelf.finished.clear()
        return outcome

    def _scorer(self) -> Scorer:
        family, parts = self.family, (self.space, self.data, self.settings)
        if isinstance(family, ObjectiveFamily):
            return ObjectiveScorer(family, *parts, self._seed, self._shelf, self._is_stepwise)
        if self.settings.noisy or self._is_stepwise:
            setting = "search.noisy" if self.settings.noisy else "The method 'pbt'"
            raise UserError(f"{setting} is for `evo.minimize` alone.")
        if (folds := family.cross_validation(self.data)) is None:
            return GenomeScorer(family, *parts)
        return FoldScorer(family, *parts, folds, self._shelf)

    def _ask_ahead(self, state: State) -> State:
        """Even past the last generation, so that an extended run goes on as a longer one would have."""
        self._cache = state.cache
        if state.strategy is None:
            state = replace(state, strategy=self.strategy.start())
        while len(state.pending) <= self.settings.lag:
            population = self._breed(state)
            bred = {candidate.text for candidate in population.candidates}
            queued = tuple(text for text in state.queued if text not in bred)
            state = replace(state, pending=(*state.pending, population), queued=queued)
        return state

    def _breed(self, state: State) -> Population:
        size, generation = self.settings.population, state.generation + len(state.pending)
        queued = [Candidate(self.space.load(text), text) for text in state.queued[:size]]
        initial = [*self._initial[generation * size : (generation + 1) * size], *queued][:size]
        waiting = [candidate for population in state.pending for candidate in population.candidates]
        turn = Turn(
            generation, initial, [c for c in waiting if not c.repeat], _Tried(state.cache, self._race.budgets)
        )
        with one_blas_thread():
            candidates = self.strategy.ask(state.strategy, turn)
        given = {candidate.text for candidate in initial}
        fixed = given | {c.text for c in candidates if self._at_the_top(c, state)}
        rng = stream(self._seed, "caution", generation)
        candidates, probes = caution.cautious(candidates, fixed, state.verdicts, self.space, rng)
        opening = [at for at, candidate in enumerate(candidates) if candidate.text in {*given, *probes}]
        bred, candidates = len(candidates), list(self.scorer.amend(candidates, state))
        exempt = {candidates[at].text for at in (*opening, *range(bred, len(candidates)))}
        for at, candidate in enumerate(candidates):
            if earlier := self._at_the_top(candidate, state):
                candidates[at] = earlier
                exempt.add(earlier.text)
        return Population((*noise.repeats(state.leaders, size, waiting), *candidates), frozenset(exempt))

    def _at_the_top(self, candidate: Candidate, state: State) -> Candidate | None:
        """The candidate with the history by which it has reached the top rung, if it has."""
        by_rungs = tuple((candidate.text, budget) for budget in self._race.budgets[:-1])
        for history in () if self._is_stepwise else {(): None, by_rungs: None}:
            if cache_key(candidate.text, 1, history) in state.cache:
                return candidate._replace(history=history)
        return None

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
        left, (population, *later) = self.settings.evaluations - state.evaluations, state.pending
        race = self._race.within(left)

        def need(count: int) -> int:
            first = population._replace(candidates=population.candidates[:count])
            return race.most_trials(first, lambda candidate, budget: _key(candidate, budget) in state.cache)

        if race is self._race and need(len(population.candidates)) <= left:
            return state, race
        count = bisect_right(range(1, len(population.candidates) + 1), left, key=need)
        cut = population._replace(candidates=population.candidates[:count])
        return replace(state, pending=(cut, *later), is_cut=True), race

    def _score(self, candidates: Sequence[Candidate], budget: float) -> Steps[list[Trial]]:
        keys = [_key(candidate, budget) for candidate in candidates]
        known = [self._cache.get(key) or self.known.get(key) for key in keys]
        new = [candidate for candidate, score in zip(candidates, known, strict=True) if score is None]
        fresh = iter((yield from self.scorer.score(new, budget)))
        scores = [score or next(fresh) for score in known]
        return [
            Trial(budget=budget, **candidate._asdict(), **score._asdict())
            for candidate, score in zip(candidates, scores, strict=True)
        ]

    def _tell(self, state: State, raced: Sequence[Trial], seconds: float, cpu_seconds: float) -> Generation:
        """Only here does a trial count as new and get its number, however its score was come by."""
        cache, trials, new, generation = dict(state.cache), [], list[Trial](), state.generation + 1
        for trial in raced:
            if earlier := cache.pop(key := key_of(trial), None):
                trial = replace(trial, parents=(), **earlier._asdict())
            else:
                number = state.inherited + state.evaluations + len(new) + 1
                trial = replace(trial, number=number, generation=generation)
                seconds_of, logged = self.scorer.seconds.pop(key, None), self._in_words(trial)
                new.append(replace(trial, seconds=seconds_of, logged=logged))
            cache[key] = Cached.of(trial)
            trials.append(trial)
        if not state.evaluations and len(new) > 1 and all(trial.failure == LOST for trial in new):
            raise TrainerError("Every genome tried kills or hangs its worker.")
        failed = [trial.text for trial in new if trial.failure not in (None, DIVERGED)]
        told, (population, *pending) = self._learn(state, trials), state.pending
        if self._race.budgets[0] < 1 and not self._is_stepwise:
            told = replace(told, verdicts=caution.verdicts(state.verdicts, new, self._race.budgets[0]))
        is_better = [*map(key_of, told.finalists[:1])] != [*map(key_of, state.finalists[:1])] or any(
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
        survey = self.space.survey([candidate.genome for candidate in population.candidates])
        members = trials[: len(population.candidates)]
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

    def _in_words(self, trial: Trial) -> Mapping[str, Logged]:
        """Its logged values, or its learner and architecture if the space describes genomes so."""
        described = self.space.describe(trial.genome) if self._has_words else {}
        words = {name: str(described[name]) for name in WORDS if name in described}
        self._has_words = bool(words)
        return words or trial.logged

    def _learn(self, state: State, trials: Sequence[Trial]) -> State:
        # A population that is stopped halfway still has a best member.
        sound = [trial for trial in trials if trial.is_feasible and (trial.budget == 1 or self._is_stepwise)]
        ranked = distinct(sorted([*state.finalists, *sound], key=rank))
        shortlist = self.space.shortlist([trial.genome for trial in ranked]) if ranked else ()
        finalists, leaders = tuple(ranked[at] for at in shortlist), state.leaders
        judged = trials
        if self.settings.noisy:
            known = noise.updated(state.leaders, trials)
            judged = [known[t.text].trial if t.budget == 1 and t.text in known else t for t in judged]
            finalists = noise.best(leaders := noise.leading(known.values()))
        with one_blas_thread():
            told = self.strategy.tell(state.strategy, judged)
        return replace(
            state,
            strategy=told,
            finalists=finalists,
            leaders=leaders,
            front=front_of([*state.front, *sorted(sound, key=rank)], self.space),
            kept=self.scorer.keep(state.kept, trials),
        )


def _key(candidate: Candidate, budget: float) -> str:
    return cache_key(candidate.text, budget, candidate.history, candidate.repeat)


@dataclass(frozen=True)
class _Tried:
    cache: Mapping[str, Cached]
    budgets: Sequence[float]

    def __contains__(self, text: object) -> bool:
        return any(cache_key(str(text), budget) in self.cache for budget in {self.budgets[0], 1})
