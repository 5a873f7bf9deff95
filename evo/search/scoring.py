"""The driver's side of training: it asks the workers for scores and fits, and checks what comes back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from evo.config.settings import SearchSettings
from evo.search.driver import Steps
from evo.search.racing import by_turns
from evo.search.state import Cached, State, cache_key
from evo.search.trials import Candidate, Trial, distinct, rank
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import CrossValidation, Family, Model, Selection, Space, Validated
from evo_core.families.objective import ObjectiveFamily
from evo_core.families.serving import Caught, Handler, takes_budget
from evo_core.threads import one_blas_thread
from evo_workers import Failed, Request, TrainerError, Workload

DIVERGED, LOST = "The score was not finite.", "It killed or hung its workers."
WAY_PAST = (
    "To record such errors as failed trials and go on, name the exception: `catch=` in Python, or "
    "`--catch NAME` with `evo run` and `evo resume`."
)


class Predictions:
    """The out-of-fold predictions of the kept trials, by `cache_key`. A run folder keeps them in files."""

    def __init__(self) -> None:
        self._bundles: dict[str, Bundle] = {}

    def get(self, key: str) -> Bundle | None:
        """Return a trial's predictions, or None if they are missing or damaged."""
        return self._bundles.get(key)

    def put(self, key: str, bundle: Bundle) -> None:
        """Keep a trial's predictions."""
        self._bundles[key] = bundle

    def prune(self, keys: Collection[str]) -> None:
        """Drop the predictions of all other trials."""
        self._bundles = {key: bundle for key, bundle in self._bundles.items() if key in keys}


class Scorer(ABC):
    """Has one family's genomes scored, and its final model fitted."""

    fit_factor: float  # until one is timed: the most that a unit of cost takes in a fit, over one in a score

    def __init__(self, family: Family, space: Space[Any], data: Bundle, settings: SearchSettings) -> None:
        self.family, self.space = family, space
        self._is_objective = isinstance(family, ObjectiveFamily)
        self.workload = Workload(partial(Handler, family, settings.catch), data, threaded=self._is_objective)
        self.work = 0.0  # of all requests so far, by `span`
        self.fitted: dict[str, object] = {}  # by job: a time budget can lead to several final fits
        self._workers = 1

    def kind(self, genome: Any) -> str:
        """Return a genome's kind."""
        return ""

    @abstractmethod
    def score(self, candidates: Sequence[Candidate], budget: float) -> Steps[list[Cached]]:
        """Return each candidate's scores."""

    def keep(self, kept: Sequence[Trial], trials: Sequence[Trial]) -> tuple[Trial, ...]:
        """Return the trials whose predictions are kept from now on, having stored the new ones'."""
        return ()

    @abstractmethod
    def select(self, state: State) -> Steps[Selection]:
        """Return the plan of the final model."""

    @abstractmethod
    def fit(self, selection: Selection) -> Steps[None]:
        """Put every job's result into `fitted`."""

    @abstractmethod
    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> Model:
        """Return the final model."""

    def span(self, costs: Sequence[float]) -> float:
        """Return the cost that the busiest worker bears."""
        return max(sum(costs) / self._workers, *costs, 0.0)

    def _ask(
        self, operation: str, items: Sequence[str], costs: Sequence[float], independent: bool
    ) -> Steps[Sequence[object]]:
        if not items:
            return []
        request = Request(self.workload, operation, items, costs, independent)
        reply, workers = yield [request]
        while reply.request is not request:  # it is for a generation that was bred ahead in vain
            reply, workers = yield []
        if reply.error and str(reply.error).startswith("The trainer failed in"):
            message = str(reply.error)
            if self._is_objective:
                message = f"The objective raised {message.partition(': ')[2]}"
            raise TrainerError(f"{message}\n{WAY_PAST}") from reply.error.__cause__
        if reply.error:
            raise reply.error
        self._workers = max(1, workers)
        self.work += self.span(costs)
        return reply.results

    def _note_fits(self, selection: Selection, jobs: Sequence[str], results: Sequence[object]) -> None:
        self.fitted = {job: self.fitted[job] for job in selection.jobs if job in self.fitted}
        self.fitted |= {job: _checked("fit", result) for job, result in zip(jobs, results, strict=True)}


class GenomeScorer(Scorer):
    """For a family with a trainer: the unit of work is a genome, and neighbours train in one batch."""

    fit_factor = 10.0

    def __init__(self, family: Family, space: Space[Any], data: Bundle, settings: SearchSettings) -> None:
        super().__init__(family, space, data, settings)
        self._objectives: int | None = None
        if self._is_objective:
            self.fit_factor = 0.0
        if settings.rungs > 1 and not takes_budget(family.trainer(data).score):
            raise UserError(
                "This family's trainer takes no budget, so it cannot race. Set search.rungs to 1."
            )

    def score(self, candidates: Sequence[Candidate], budget: float) -> Steps[list[Cached]]:
        operation = "score" if budget == 1 else f"score {budget!r}"
        results = yield from self._in_batches(operation, candidates, budget)
        return [self._as_score(results[candidate.text], candidate.text) for candidate in candidates]

    def select(self, state: State) -> Steps[Selection]:
        yield from ()
        costs = [self.space.workload(finalist.genome)[1] for finalist in state.finalists]
        return Selection([finalist.text for finalist in state.finalists], costs, Bundle({}))

    def fit(self, selection: Selection) -> Steps[None]:
        due = [Candidate(self.space.load(text), text) for text in selection.jobs if text not in self.fitted]
        results = yield from self._in_batches("fit", due, 1.0)
        self._note_fits(selection, list(results), list(results.values()))

    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> Model:
        return self.family.assemble(self.workload.data, [bundle for bundle in fitted if bundle is not None])

    def _in_batches(
        self, operation: str, candidates: Sequence[Candidate], budget: float
    ) -> Steps[dict[str, object]]:
        jobs = [(*self.space.workload(candidate.genome), candidate.text) for candidate in candidates]
        jobs = jobs if self._is_objective else sorted(jobs)
        texts, costs = [text for *_, text in jobs], [cost * budget for _, cost, _ in jobs]
        return dict(
            zip(texts, (yield from self._ask(operation, texts, costs, self._is_objective)), strict=True)
        )

    def _as_score(self, result: object, text: str) -> Cached:
        if isinstance(result, Failed | Caught):
            return _failure(result)
        who = "The objective" if self._is_objective else "The trainer"
        is_several = isinstance(result, list | tuple) or getattr(result, "ndim", 0) == 1
        values: Any = result if is_several else [result]
        if not len(values) or not all(hasattr(v, "__float__") and np.ndim(v) == 0 for v in values):
            raise TrainerError(f"{who} scored {text} as {result!r:.200}, which is not a number.")
        scores = tuple(map(float, values))
        if not all(map(math.isfinite, scores)):
            return _failure(None)
        self._objectives = self._objectives or len(scores)
        if len(scores) != self._objectives:
            raise TrainerError(f"{who} gave {len(scores)} scores for {text}, and {self._objectives} before.")
        return Cached(scores[0], scores=scores if len(scores) > 1 else ())


class FoldScorer(Scorer):
    """For a family that cross-validates: the unit of work is one part of a trial."""

    fit_factor = 1.0

    def __init__(
        self,
        family: Family,
        space: Space[Any],
        data: Bundle,
        settings: SearchSettings,
        folds: CrossValidation[Any],
        predictions: Predictions,
    ) -> None:
        super().__init__(family, space, data, settings)
        self._folds, self._predictions = folds, predictions
        self._fresh: dict[str, Bundle] = {}  # of the generations under way
        self._selected: tuple[list[str], Selection] | None = None

    def kind(self, genome: Any) -> str:
        return self._folds.kind(genome)

    def score(self, candidates: Sequence[Candidate], budget: float) -> Steps[list[Cached]]:
        parts = [self._folds.parts(candidate.genome, budget) for candidate in candidates]
        items = [
            f"{c.text} part {k}" for c, own in zip(candidates, parts, strict=True) for k in range(len(own))
        ]
        costs = [cost for own in parts for cost in own]
        results = iter((yield from self._ask(f"validate {budget!r}", items, costs, True)))
        return [
            self._combine(
                candidate, budget, [_checked("validate", part) for part in islice(results, len(own))]
            )
            for candidate, own in zip(candidates, parts, strict=True)
        ]

    def keep(self, kept: Sequence[Trial], trials: Sequence[Trial]) -> tuple[Trial, ...]:
        ranked = sorted(distinct(trial for trial in (*kept, *trials) if trial.is_finite), key=rank)
        chosen = sorted(by_turns(ranked, self.kind)[: self._folds.kept], key=rank)
        new = set(map(key_of, chosen)) - set(map(key_of, kept))
        for key in map(key_of, trials):
            if (bundle := self._fresh.pop(key, None)) and key in new:
                self._predictions.put(key, bundle)
        return tuple(chosen)

    def select(self, state: State) -> Steps[Selection]:
        keys = [key_of(trial) for trial in state.kept]
        if self._selected and self._selected[0] == keys:
            return self._selected[1]
        bundles = {key: self._predictions.get(key) for key in keys}
        lost = [trial for trial in state.kept if bundles[key_of(trial)] is None]
        for budget in sorted({trial.budget for trial in lost}):
            yield from self.score([Candidate(t.genome, t.text) for t in lost if t.budget == budget], budget)
        for key in map(key_of, lost):
            bundles[key] = self._fresh.pop(key, None)
            if bundle := bundles[key]:
                self._predictions.put(key, bundle)
        trials = [
            Validated(t.genome, t.budget, t.fitness, b) for t in state.kept if (b := bundles[key_of(t)])
        ]
        with one_blas_thread():
            self._selected = keys, self._folds.select(trials) if trials else Selection([], [], Bundle({}))
        return self._selected[1]

    def fit(self, selection: Selection) -> Steps[None]:
        costs = dict(zip(selection.jobs, selection.costs, strict=True))
        jobs = [job for job in costs if job not in self.fitted]
        results = yield from self._ask("fit", jobs, [costs[job] for job in jobs], True)
        self._note_fits(selection, jobs, results)

    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> Model:
        with one_blas_thread():
            return self._folds.assemble(selection, fitted)

    def _combine(self, candidate: Candidate, budget: float, parts: Sequence[Any]) -> Cached:
        for part in parts:
            if not isinstance(part, Bundle):
                return _failure(part)
        with one_blas_thread():
            fitness, bundle = self._folds.combine(candidate.genome, budget, parts)
        if not math.isfinite(fitness):
            return _failure(None)
        self._fresh[cache_key(candidate.text, budget)] = bundle
        return Cached(float(fitness))


def key_of(trial: Trial) -> str:
    """Return a trial's `cache_key`."""
    return cache_key(trial.text, trial.budget)


def _failure(result: Failed | Caught | None) -> Cached:
    cause = DIVERGED if result is None else result.cause if isinstance(result, Caught) else LOST
    return Cached(math.inf, failure=cause)


def _checked(method: str, result: object) -> object:
    if not isinstance(result, Bundle | Failed | Caught | None):
        raise TrainerError(f"The family's `{method}` must give a Bundle or None, not {result!r:.80}.")
    return result
