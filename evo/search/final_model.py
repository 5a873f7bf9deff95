"""From the state of a search to its model and its result."""

import json
from dataclasses import replace
from operator import itemgetter
from typing import Any

from pydantic import ValidationError

from evo.search.driver import Steps
from evo.search.result import Found, RunResult, StopRule
from evo.search.scoring import DIVERGED, Scorer
from evo.search.state import State
from evo.search.trials import Trial
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Model, Space
from evo_workers import TrainerError


class NoModelError(UserError):
    """Every genome, or every fit, diverged or failed."""

    def __init__(self, evaluations: int, hint: str) -> None:
        advice = hint or "Try gentler settings, such as a lower learning rate."
        super().__init__(f"No model came of {evaluations} genomes: each diverged or failed. {advice}")
        self.hint = hint


def fit(scorer: Scorer, state: State) -> Steps[Model]:
    """Return the final model of a search that ends here."""
    fitted: list[Bundle | None] = []
    if state.finalists:
        selection = yield from scorer.select(state)
        yield from scorer.fit(selection)
        fitted = [b if isinstance(b := scorer.fitted[job], Bundle) else None for job in selection.jobs]
    if not any(fitted):
        causes = [cached.failure for cached in state.cache.values() if cached.failure not in (None, DIVERGED)]
        hint = f"One cause: {causes[0]}" if causes else ""
        if broken := [
            max(c.constraints.items(), key=itemgetter(1)) for c in state.cache.values() if c.constraints
        ]:
            name, excess = min((each for each in broken if each[1] > 0), key=itemgetter(1), default=("", 0))
            hint = f"The nearest miss broke the constraint {name} by {excess:.4g}. {hint}" if name else hint
        raise NoModelError(state.evaluations, hint)
    model = scorer.assemble(selection, fitted)
    if not hasattr(model, "to_bundle"):
        raise TrainerError(f"The family's `load` and `assemble` must give a Model, not {model!r:.80}.")
    return model


def conclude(
    scorer: Scorer, state: State, test: Bundle, stopped_by: StopRule | None
) -> Steps[tuple[Model, RunResult]]:
    """Return the final model and the run's result."""
    model = yield from fit(scorer, state)
    fitted = scorer.fitted
    failed_late = [job for job, result in fitted.items() if not isinstance(result, Bundle | None)]
    best = next((t for t in state.finalists if isinstance(fitted.get(t.text), Bundle)), state.finalists[0])
    details = scorer.family.assess(model, scorer.workload.data, test)
    if not isinstance(details, dict) or not {"test", "baseline"} <= set(details):
        raise TrainerError(f"The family's `assess` must give `test` and `baseline`, not {details!r:.200}.")
    try:
        return model, RunResult(
            generations=state.generation,
            evaluations=state.evaluations,
            stopped_by=stopped_by,
            best=_found(best, scorer.space),
            test=details.pop("test"),
            baseline=details.pop("baseline"),
            details=details,
            pareto_front=[_found(trial, scorer.space) for trial in state.front],
            failed=[json.loads(str(text)) for text in (*state.failed, *failed_late)],
        )
    except ValidationError as error:
        raise TrainerError(f"What the family's `assess` or `describe` gave is no result: {error}") from None


def try_out(scorer: Scorer, state: State, test: Bundle) -> Steps[bool]:
    """Make, store, load and discard a model of the best genome, so that a family's mistakes show early.

    Returns:
        False if the fit diverged, which proves nothing.
    """
    try:
        model, _ = yield from conclude(scorer, best_only(state), test, None)
    except NoModelError:
        return False
    if not isinstance(bundle := model.to_bundle(), Bundle):
        raise TrainerError(f"The model's `to_bundle` must give a Bundle, not {bundle!r:.80}.")
    try:
        content = bundle.to_bytes()
    except (TypeError, ValueError) as error:
        raise TrainerError(f"The model's Bundle must hold JSON values and plain arrays: {error}") from None
    scorer.family.load(Bundle.from_bytes(content))
    return True


def best_only(state: State) -> State:
    """Return a state whose final model is made of the best trial alone."""
    return replace(state, finalists=state.finalists[:1], kept=state.kept[:1])


def _found(trial: Trial, space: Space[Any]) -> Found:
    facts: dict[str, Any] = {
        "fitness": trial.fitness,
        "scores": trial.scores,
        "standard_error": trial.standard_error,
        "size": space.size(trial.genome),
    }
    return Found(genome=json.loads(trial.text), description=space.describe(trial.genome), **facts)
