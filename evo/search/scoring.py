"""The driver's side of training: it asks the workers for scores and fits, and checks what comes back."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

from pydantic import JsonValue

from evo.search.driver import Steps
from evo.search.settings import SearchSettings
from evo.search.shelf import Finished
from evo.search.state import Cached, State, cache_key
from evo.search.state import key_of as key_of
from evo.search.trials import Candidate, Trial
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Family, Model, Selection, Space
from evo_core.families.objective import as_numbers
from evo_core.families.serving import Fit, Host, Score, has_parameter
from evo_core.tasks import Asking, Caught, WorkerTask
from evo_core.threads import one_blas_thread
from evo_workers import Failed, Reply, Request, TrainerError, Workload
from evo_workers.contract import FAILED_IN

T = TypeVar("T")

DIVERGED, LOST = "The score was not finite.", "It killed or hung its workers."
WAY_PAST = (
    "To record such errors as failed trials and go on, name the exception: `catch=` in Python, or "
    "`--catch NAME` with `evo run` and `evo resume`."
)


class Scorer(ABC):
    """Has one family's genomes scored, and its final model fitted."""

    fit_factor: float  # until one is timed: the most that a unit of cost takes in a fit, over one in a score
    who = "The trainer"
    is_threaded = False

    def __init__(self, family: Family, space: Space[Any], data: Bundle, settings: SearchSettings) -> None:
        self.family, self.space = family, space
        self.workload = Workload(partial(Host, family), data, self.is_threaded, settings.catch)
        self.finished = Finished()
        self.work = 0.0  # of all requests so far, by `span`
        self.fitted: dict[str, object] = {}  # by job: a time budget can lead to several final fits
        self.seconds = defaultdict[str, float](float)  # by `cache_key`, until the trial is told
        self._workers = 1
        self._objectives: int | None = None

    def kind(self, genome: Any) -> str:
        """Return a genome's kind."""
        return ""

    def distinct_budgets(self, budgets: Sequence[float]) -> tuple[float, ...]:
        """Return rising budgets, less any that come to the same work as a higher one."""
        return tuple(budgets)

    def needs(self, state: State) -> set[str]:
        """Return the keys of all that must stay on the shelf."""
        return set(map(key_of, state.kept))

    def review(self, state: State) -> Steps[JsonValue]:
        """Return what to keep as `State.memory`. It runs before a generation is bred."""
        yield from ()
        return state.memory

    def amend(self, candidates: Sequence[Candidate], state: State) -> Sequence[Candidate]:
        """Return the candidates to score in the place of those that the strategy has proposed."""
        return candidates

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

    def ask(
        self,
        tasks: Sequence[WorkerTask[Host]],
        costs: Sequence[float],
        independent: bool = True,
        on_result: Callable[[int, object, float], None] | None = None,
        urgent: bool = False,
    ) -> Steps[list[Any]]:
        """Return the tasks' results. One that failed is a `Caught`."""
        known = [self.finished.get(task) if task.key else None for task in tasks]
        due = [at for at, earlier in enumerate(known) if earlier is None]

        def arrive(position: int, result: object, seconds: float) -> None:
            task = tasks[at := due[position]]
            result = self._arrived(task, Caught(LOST) if isinstance(result, Failed) else result)
            known[at] = result, seconds
            if task.key:
                self.finished.put(task, result, seconds)
            if on_result:
                on_result(at, result, seconds)

        for at, earlier in enumerate(known):
            if earlier and on_result:
                on_result(at, *earlier)
        if due:
            request = Request(
                self.workload,
                [tasks[at] for at in due],
                [costs[at] for at in due],
                independent,
                arrive,
                urgent,
            )
            reply = yield from self._reply_to(request)
            for position, at in enumerate(due):
                if known[at] is None:  # the evaluator need not tell of results early
                    arrive(
                        position, reply.results[position], reply.seconds[position] if reply.seconds else 0.0
                    )
        done = cast(list[tuple[Any, float]], known)
        for task, (_, seconds) in zip(tasks, done, strict=True):
            self.seconds[task.trial] += seconds
        return [result for result, _ in done]

    def _reply_to(self, request: Request) -> Steps[Reply]:
        reply, workers = yield [request]
        while reply.request is not request:  # it is for a generation that was bred ahead in vain
            reply, workers = yield []
        if reply.error and str(reply.error).startswith(FAILED_IN):
            message = f"{self.who} raised {str(reply.error).partition(': ')[2]}"
            raise TrainerError(f"{message}\n{WAY_PAST}") from reply.error.__cause__
        if reply.error:
            raise reply.error
        self._workers = max(1, workers)
        self.work += self.span(request.costs)
        return reply

    def _arrived(self, task: WorkerTask[Any], result: object) -> object:
        """Return what to keep of a result that has just come in."""
        return result

    def _as_score(self, result: object, text: str) -> Cached:
        if isinstance(result, Caught):
            return failure(result)
        if not (scores := tuple(as_numbers(result))):
            shown = result if isinstance(result, str) else repr(result)
            raise TrainerError(f"{self.who} scored {text} as {shown:.200}, which is not a number.")
        if not all(map(math.isfinite, scores)):
            return failure(None)
        self._objectives = self._objectives or len(scores)
        if len(scores) != self._objectives:
            raise TrainerError(
                f"{self.who} gave {len(scores)} scores for {text}, and {self._objectives} before."
            )
        return Cached(scores[0], scores=scores if len(scores) > 1 else ())

    def serve(self, asking: Asking[T]) -> Steps[T]:
        """Return what a family's generator returns, having had the tasks run that it asks for."""
        results: Any = None
        while True:
            try:
                with one_blas_thread():
                    wish = asking.send(results)
            except StopIteration as end:
                return cast(T, end.value)
            results = yield from self.ask(*wish, urgent=True)  # the next generation waits for them

    def _note_fits(self, selection: Selection, jobs: Sequence[str], results: Sequence[object]) -> None:
        self.fitted = {job: self.fitted[job] for job in selection.jobs if job in self.fitted}
        self.fitted |= {job: checked("fit", result) for job, result in zip(jobs, results, strict=True)}


class GenomeScorer(Scorer):
    """For a family with a trainer: the unit of work is a genome, and neighbours train in one batch."""

    fit_factor = 10.0

    def __init__(self, family: Family, space: Space[Any], data: Bundle, settings: SearchSettings) -> None:
        super().__init__(family, space, data, settings)
        if settings.rungs > 1 and not has_parameter(family.trainer(data).score, "budget"):
            raise UserError(
                "This family's trainer takes no budget, so it cannot race. Set search.rungs to 1."
            )

    def score(self, candidates: Sequence[Candidate], budget: float) -> Steps[list[Cached]]:
        def task(text: str) -> Score:
            return Score(text, budget, cache_key(text, budget))

        results = yield from self._in_batches(task, candidates, budget)
        return [self._as_score(results[candidate.text], candidate.text) for candidate in candidates]

    def select(self, state: State) -> Steps[Selection]:
        yield from ()
        costs = [self.space.workload(finalist.genome)[1] for finalist in state.finalists]
        return Selection([finalist.text for finalist in state.finalists], costs, Bundle({}))

    def fit(self, selection: Selection) -> Steps[None]:
        due = [Candidate(self.space.load(text), text) for text in selection.jobs if text not in self.fitted]
        results = yield from self._in_batches(Fit, due, 1.0)
        self._note_fits(selection, list(results), list(results.values()))

    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> Model:
        return self.family.assemble(self.workload.data, [bundle for bundle in fitted if bundle is not None])

    def _arrived(self, task: WorkerTask[Any], result: object) -> object:
        return (isinstance(task, Score) and as_numbers(result)) or result

    def _in_batches(
        self, task: Callable[[str], WorkerTask[Host]], candidates: Sequence[Candidate], budget: float
    ) -> Steps[dict[str, object]]:
        jobs = sorted((*self.space.workload(candidate.genome), candidate.text) for candidate in candidates)
        texts, costs = [text for *_, text in jobs], [cost * budget for _, cost, _ in jobs]
        results = yield from self.ask(list(map(task, texts)), costs, independent=False)
        return dict(zip(texts, results, strict=True))


def failure(result: Caught | None) -> Cached:
    """Return the score of a trial whose task was caught, or diverged."""
    return Cached(math.inf, failure=DIVERGED if result is None else result.cause)


def checked(method: str, result: object) -> object:
    """Return what one of a family's methods gave, if it is what it may give."""
    if not isinstance(result, Bundle | Caught | None):
        raise TrainerError(f"The family's `{method}` must give a Bundle or None, not {result!r:.80}.")
    return result
