"""Scoring for `evo.minimize`: the unit of work is a call, which may go on from an earlier call's folder."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from evo.search.driver import Steps
from evo.search.scoring import Scorer, failure
from evo.search.settings import SearchSettings
from evo.search.shelf import Shelf
from evo.search.state import Cached, State, cache_key, key_of
from evo.search.trials import Candidate, History, Trial
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Model, Selection, Space
from evo_core.families.objective import Call, NoModel, ObjectiveFamily
from evo_core.randomness import stream
from evo_core.tasks import Caught, WorkerTask


class Step(NamedTuple):
    """A call, with all that its result depends on."""

    text: str
    budget: float
    history: History = ()
    repeat: int = 0

    @property
    def key(self) -> str:
        return cache_key(*self)

    @property
    def source(self) -> "Step | None":
        """The call whose folder it goes on from."""
        return Step(*self.history[-1], self.history[:-1]) if self.history else None


class ObjectiveScorer(Scorer):
    """Keeps on the shelf the folders that later trials or the result may need."""

    fit_factor = 0.0
    who = "The objective"
    is_threaded = True

    def __init__(
        self,
        family: ObjectiveFamily,
        space: Space[Any],
        data: Bundle,
        settings: SearchSettings,
        seed: int,
        shelf: Shelf,
        is_stepwise: bool,
    ) -> None:
        super().__init__(family, space, data, settings)
        self._amount, self._seed, self._shelf = family.amount, seed, shelf
        self._is_stepwise, self._is_noisy, self._population = is_stepwise, settings.noisy, settings.population
        self._untold: set[str] = set()

    def distinct_budgets(self, budgets: Sequence[float]) -> tuple[float, ...]:
        return tuple({self._amount(budget): budget for budget in budgets}.values())

    def score(self, candidates: Sequence[Candidate], budget: float) -> Steps[list[Cached]]:
        steps = [Step(c.text, budget, c.history, c.repeat) for c in candidates]
        self._untold.update(step.key for step in steps)
        sources = yield from self.folders([step.source for step in steps if step.source])
        results = yield from self.ask([self._call(step, sources) for step in steps], self._costs(steps))
        return [self._as_cached(result, step) for result, step in zip(results, steps, strict=True)]

    def folders(self, steps: Sequence[Step]) -> Steps[dict[str, Bundle | None]]:
        """Return some calls' folders by key. What the shelf has lost is computed again, from what it has."""
        found: dict[str, Bundle | None] = {}
        lost = []
        step: Step | None
        for step in steps:
            while step and step.key not in found:
                found[step.key] = self._shelf.get(step.key)
                if found[step.key] is None:
                    lost.append(step)
                    step = step.source
        for budget in sorted({step.budget for step in lost}):
            due = [step for step in lost if step.budget == budget]
            yield from self.ask([self._call(step, found, again=True) for step in due], self._costs(due))
            found |= {step.key: self._shelf.get(step.key) for step in due}
        return found

    def keep(self, kept: Sequence[Trial], trials: Sequence[Trial]) -> tuple[Trial, ...]:
        self._untold.difference_update(map(key_of, trials))
        if not self._is_stepwise:
            return ()
        # An extension goes back to before a generation that was cut short.
        before = kept if len(trials) < self._population else ()
        return tuple(trial for trial in (*before, *trials) if trial.budget < 1 and trial.has_files)

    def needs(self, state: State) -> set[str]:
        trials = (*state.kept, *state.finalists, *state.front, *(leader.trial for leader in state.leaders))
        return self._untold | set(map(key_of, trials))

    def select(self, state: State) -> Steps[Selection]:
        yield from ()
        return Selection([state.finalists[0].text], [0.0], Bundle({}))

    def fit(self, selection: Selection) -> Steps[None]:
        yield from ()
        self.fitted = dict.fromkeys(selection.jobs, Bundle({}))

    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> Model:
        return NoModel()

    def _arrived(self, task: WorkerTask[Any], result: object) -> object:
        if not (isinstance(result, Bundle) and isinstance(result.arrays, dict) and result.arrays):
            return result
        self._shelf.put(task.trial, Bundle({}, dict(result.arrays)))
        result.arrays.clear()  # the evaluator holds every result until the last is in
        return result

    def _call(self, step: Step, folders: Mapping[str, Bundle | None], again: bool = False) -> Call:
        root = step.history[0][0] if step.history else step.text
        seed = int(stream(self._seed, "trial", root, step.repeat).integers(2**31))
        files = step.source and folders[step.source.key]
        start = step.history[-1][1] if files else 0.0
        return Call(step.text, step.budget, start, seed, files, step.key, again)

    def _costs(self, steps: Sequence[Step]) -> list[float]:
        return [step.budget - (step.history[-1][1] if step.history else 0) for step in steps]

    def _as_cached(self, result: Bundle | Caught, step: Step) -> Cached:
        if isinstance(result, Caught):
            return failure(result)
        report = result.meta
        score = self._as_score(report["scores"], step.text)
        score = score.measured(report["constraints"], report["logged"])._replace(
            has_files=report["has_files"]
        )
        if self._is_noisy and score.scores:
            raise UserError("noisy=True takes an objective that returns one number.")
        if self._is_stepwise and step.budget < 1 and not (score.failure or score.has_files):
            raise UserError(
                "In population-based training, the objective must save its state in `trial.folder`."
            )
        return score
