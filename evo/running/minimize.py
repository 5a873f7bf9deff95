"""Minimising a plain function of a pydantic model, on the same engine as every family."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel
from pydantic_core import to_json

from evo.config.settings import Backend, RunConfig
from evo.running.folder import CONFIG, RunFolder
from evo.running.inspection import trials_table
from evo.running.observer import Callbacks, Observer
from evo.running.start import Launch, resume_run, run_in_memory, start_run
from evo.search.final_model import NoModelError
from evo.search.fronts import layers
from evo.search.result import StopRule
from evo.search.trials import Trial, distinct, rank
from evo.storage.store import Location, open_store
from evo_core.errors import UserError, advice_as
from evo_core.families.objective import ObjectiveFamily
from evo_core.families.registry import OBJECTIVE
from evo_core.families.serving import has_parameter
from evo_core.space.model_space import ModelSpace
from evo_workers import Resources

if TYPE_CHECKING:
    import pandas as pd

EVALUATIONS = 240  # unless another rule stops the search
RUNGS = 3  # for an objective that takes a budget


@dataclass(frozen=True)
class MinimizeResult:
    """What `minimize` found.

    Args:
        best: The best trial at the full budget; with several objectives, the best in the first. Its
            `genome` is an instance of your class, and its `fitness` what the objective returned.
        pareto_front: With several objectives, the trials that no other beats in all. Each has its `scores`.
        trials: Every trial, as `load_trials` gives them.
        generations: How many generations the search took.
        evaluations: How many times the objective was called, not counting any call that a fault repeated.
        stopped_by: The rule that ended the search.
    """

    best: Trial
    pareto_front: list[Trial]
    trials: "pd.DataFrame" = field(repr=False)
    generations: int
    evaluations: int
    stopped_by: StopRule | None


@advice_as("keyword")
def minimize(
    objective: Callable[..., float | Sequence[float]],
    genome: type[BaseModel],
    *,
    evaluations: int | None = None,
    population: int = 12,
    seed: int = 0,
    method: str = "guided",
    initial: Iterable[BaseModel | Mapping[str, Any]] = (),
    generations: int | None = None,
    time_budget: float | str | None = None,
    patience: int | None = None,
    rungs: int | None = None,
    reduction: float = 3.0,
    max_budget: float | None = None,
    lag: int = 0,
    catch: type[Exception] | Sequence[type[Exception] | str] = (),
    callbacks: Callbacks = (),
    out: Location | None = None,
    start_from: Location | None = None,
    allow_changes: bool = False,
    backend: Backend | None = None,
    workers: int | None = None,
    address: str | None = None,
    resources: Resources | Mapping[str, Any] | None = None,
    timeout: float | str | None = None,
) -> MinimizeResult:
    """Search the instances of a pydantic model for the one that a function scores lowest.

    If the function depends on its arguments alone, the same seed gives the same trials in process and on
    any cluster, through faults and resumes.

    Args:
        objective: Takes an instance of `genome`, and returns a number or a sequence of numbers. If it has a
            parameter `budget`, candidates race: many get a small budget, and the best a larger.
        genome: The search space. Its fields' types and bounds are the genes, and its validators the
            constraints.
        evaluations: Stop after so many calls of the objective, at any budget. By default 240, unless
            `generations` or `time_budget` is given.
        population: Genomes in a generation, and so how many can be scored at once.
        seed: Decides every random choice.
        method: `"guided"`, `"genetic"` or `"random"`.
        initial: Genomes to try first, as instances or dictionaries.
        generations: Stop at this generation.
        time_budget: Stop after this time: seconds, or text such as `"10m"`.
        patience: Stop after so many generations without a new best.
        rungs: The number of budgets in a race. By default 3 if the objective takes a budget; 1 is no race.
        reduction: From rung to rung, the budget grows by this factor and the field shrinks by it.
        max_budget: The objective's `budget` at the top rung. An `int`, such as 27 epochs, makes every
            budget an `int`. By default the parameter's own default if that is above 1, or else 1.0.
        lag: Further generations under way at once, so that no worker waits for a slow trial.
        catch: Exceptions that fail a trial rather than stop the search.
        callbacks: They see each trial and generation, and can stop the search.
        out: A folder or an `s3://` address for the trials and checkpoints. If it holds this search already,
            that is resumed or extended.
        start_from: Another search's folder. Its trials are reused if the objective is the same. If not,
            its best genomes open the search.
        allow_changes: Resume although the objective or the genome class has changed.
        backend: `"local"` or `"ray"`. By default local, unless `workers`, `address` or `resources` is given.
        workers: The most Ray actors; by default one for each CPU.
        address: A Ray cluster to join.
        resources: What each trial reserves from Ray, such as `{"cpus": 2, "gpus": 1, "memory": "4GiB"}`.
        timeout: On Ray, the time after which a call counts as hung. See `execution.genome_timeout`.

    Returns:
        The best trial, the Pareto front and a table of all trials.

    Example:
        >>> from pydantic import BaseModel, Field
        >>> class Point(BaseModel):
        ...     x: float = Field(ge=-5, le=5)
        >>> result = minimize(lambda point: (point.x - 2) ** 2, Point, evaluations=48)
        >>> round(result.best.genome.x, 1), len(result.trials)
        (2.0, 48)
    """
    space = ModelSpace(genome, [initial] if isinstance(initial, BaseModel | Mapping) else initial)
    rungs, max_budget = _race(objective, rungs, max_budget)
    if evaluations is None and generations is None and time_budget is None:
        evaluations = EVALUATIONS
    stop = {"evaluations": evaluations, "generations": generations, "time_budget": time_budget}
    race = {"rungs": rungs, "reduction": reduction, "lag": lag}
    config = RunConfig(
        family=OBJECTIVE,
        seed=seed,
        model={"max_budget": max_budget},
        search={"method": method, "population": population, "patience": patience, "catch": catch}
        | stop
        | race,
        execution={
            "backend": backend or ("ray" if workers or address or resources else "local"),
            "workers": workers,
            "address": address,
            "resources": resources or {},
            "genome_timeout": timeout,
        },
    )
    family = ObjectiveFamily(objective, genome, max_budget)
    launch = Launch(family, list(map(space.dump, space.initial_genomes())), start_from, allow_changes)
    observer, trials = Observer(callbacks=callbacks), list[Trial]()
    try:
        if out is None:
            _, result, _ = run_in_memory(config, None, observer, launch, trials)
        else:
            folder = RunFolder(open_store(out))
            if CONFIG in folder.store.names():
                result = resume_run(config, folder, observer, launch)
            else:
                result = start_run(config, folder, observer, None, launch)
            trials = folder.trials(lambda warning: None)
    except NoModelError as error:
        raise UserError(f"No trial at the full budget has a finite score. {error.hint}".strip()) from None

    # The result's own entries stand in for any rows that the folder has lost.
    known = [
        Trial(None, _text(f.genome), f.fitness, scores=f.scores) for f in (result.best, *result.pareto_front)
    ]
    full = [trial for trial in (*trials, *known) if trial.budget == 1 and trial.is_finite]
    best = min(full, key=rank)
    front = layers(distinct(full), space)[0] if best.scores else []
    best, *front = (replace(trial, genome=space.load(trial.text)) for trial in (best, *front))
    counts = result.generations, result.evaluations
    return MinimizeResult(best, front, trials_table(trials), *counts, result.stopped_by)


def _text(genes: Mapping[str, Any]) -> str:
    return to_json(genes).decode()


def _race(objective: Callable[..., object], rungs: int | None, top: float | None) -> tuple[int, float]:
    """The number of rungs and the top one's budget, as given or as the objective's signature implies."""
    if not callable(objective):
        raise UserError(f"The objective must be a function, not {objective!r:.80}.")
    if not has_parameter(objective, "budget"):
        if rungs not in (None, 1) or top not in (None, 1):
            raise UserError("To race, the objective needs a parameter called `budget`.")
        return 1, 1.0
    budget = inspect.signature(objective).parameters["budget"]
    if top is None:
        top = budget.default if isinstance(budget.default, int | float) and budget.default > 1 else 1.0
    if budget.annotation in (int, "int") and not isinstance(top, int):
        raise UserError(
            "The objective's `budget` is an int, so give its largest value, such as max_budget=27."
        )
    return RUNGS if rungs is None else rungs, top
