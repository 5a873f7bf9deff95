"""Minimising a plain function of a pydantic model, on the same engine as every family."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from pydantic import BaseModel
from pydantic_core import to_json

from evo.config.settings import Backend, RunConfig
from evo.running.ask_and_tell import ASKED
from evo.running.execution import evaluator_for, loop_for
from evo.running.findings import MinimizeResult, Stage, pareto_front, trials_table, unpacked
from evo.running.folder import CONFIG, RunFolder
from evo.running.observer import Callbacks, Observer
from evo.running.shelves import StoredShelf
from evo.running.start import Launch, relay, resume_run, run_in_memory, start_run
from evo.search.driver import drive
from evo.search.final_model import NoModelError
from evo.search.fronts import LARGEST_FRONT
from evo.search.objective import ObjectiveScorer, Step
from evo.search.result import RunResult
from evo.search.shelf import Shelf
from evo.search.state import key_of
from evo.search.strategies.pbt import PopulationBased
from evo.search.strategy import Strategy
from evo.search.trials import Trial, rank
from evo.storage.store import Location, open_store
from evo_core.bundle import Bundle
from evo_core.errors import UserError, advice_as
from evo_core.families.interface import Space
from evo_core.families.objective import ObjectiveFamily, wishes
from evo_core.families.registry import OBJECTIVE
from evo_core.io.settings import user_path
from evo_core.space.model_space import ModelSpace
from evo_workers import Resources

EVALUATIONS = 240  # unless another rule stops the search
RUNGS = 3  # for an objective that takes a budget
STEPS, MOST_STEPS = 10, 1000  # of population-based training


@advice_as("keyword")
def minimize(
    objective: Callable[..., float | Sequence[float]],
    genome: type[BaseModel],
    *,
    evaluations: int | None = None,
    population: int = 12,
    seed: int = 0,
    method: str | Strategy[Any] = "guided",
    initial: Iterable[BaseModel | Mapping[str, Any]] = (),
    generations: int | None = None,
    time_budget: float | str | None = None,
    patience: int | None = None,
    rungs: int | None = None,
    reduction: float = 3.0,
    max_budget: float | None = None,
    lag: int = 0,
    noisy: bool = False,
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
            parameter `budget`, candidates race: many get a small budget, and the best a larger. If it has
            a parameter `trial`, that gets an `evo.RunningTrial`, and a `max_budget` makes it race.
        genome: The search space. Its fields' types and bounds are the genes, and its validators the
            constraints.
        evaluations: Stop after so many calls of the objective, at any budget. By default 240, unless
            `generations` or `time_budget` is given.
        population: Genomes in a generation, and so how many can be scored at once.
        seed: Decides every random choice.
        method: `"guided"`, `"genetic"`, `"random"`, `"pbt"` for population-based training, or an instance of
            your own `evo.Strategy`.
        initial: Genomes to try first, as instances or dictionaries. On a resume, the new ones come next.
        generations: Stop at this generation.
        time_budget: Stop after this time: seconds, or text such as `"10m"`.
        patience: Stop after so many generations without a new best.
        rungs: The number of budgets in a race. By default 3 if the objective takes a budget; 1 is no race.
            In population-based training, the number of steps: by default as many as `generations` or
            `evaluations` allow, or 10.
        reduction: From rung to rung, the budget grows by this factor and the field shrinks by it.
        max_budget: The objective's `budget` at the top rung. An `int`, such as 27 epochs, makes every
            budget an `int`. By default the parameter's own default if that is above 1, or else 1.0.
        lag: Further generations under way at once, so that no worker waits for a slow trial.
        noisy: Score the leading genomes again with other seeds, and choose by their means. The best trial
            then has a `standard_error`.
        catch: Exceptions that fail a trial rather than stop the search.
        callbacks: They see each trial and generation, and can stop the search.
        out: A folder or an `s3://` address for the trials and checkpoints. If it holds this search already,
            that is resumed or extended.
        start_from: Another search's folder. Every score that still holds is kept, also with narrower
            ranges or a new gene that has a default. The other trials only guide the search.
        allow_changes: Resume, or keep the scores of `start_from`, although the code has changed.
        backend: `"local"` or `"ray"`. By default local, unless `workers`, `address` or `resources` is given.
        workers: The most Ray actors; by default one for each CPU.
        address: A Ray cluster to join.
        resources: What each trial reserves from Ray, such as `{"cpus": 2, "gpus": 1, "memory": "4GiB"}`.
        timeout: The time after which a call counts as hung, and its trial fails. On the local backend the
            objective then runs in a process of its own.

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
    folder = None if out is None else RunFolder(open_store(out))
    if folder and ASKED in folder.store.names():
        raise UserError(
            f"{folder} holds an evo.Search. Choose another `out`; `start_from=` can name this one."
        )
    is_resumed = folder is not None and CONFIG in folder.store.names()
    is_stepwise = method == "pbt" or isinstance(method, PopulationBased)
    if is_stepwise and rungs is None:
        planned = generations or (evaluations and max(1, evaluations // max(1, population)))
        rungs = folder.outline()[1].rungs if folder and is_resumed else min(planned or STEPS, MOST_STEPS)
        rungs = min(rungs, max(1, int(max_budget))) if isinstance(max_budget, Integral) else rungs
        generations = rungs if evaluations is None and generations is None else generations
    rungs, max_budget = _race(objective, rungs, max_budget, is_stepwise)
    if evaluations is None and generations is None and time_budget is None:
        generations, evaluations = (rungs, None) if is_stepwise else (None, EVALUATIONS)
    stop = {"evaluations": evaluations, "generations": generations, "time_budget": time_budget}
    race = {"rungs": rungs, "reduction": reduction, "lag": lag, "noisy": noisy}
    size = {} if method == "none" else {"population": population}
    config = RunConfig(
        family=OBJECTIVE,
        seed=seed,
        model={"max_budget": max_budget},
        search={"method": method, "patience": patience, "catch": catch} | size | stop | race,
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
    with TemporaryDirectory(prefix="evo-folders-") as scratch:
        shelf = (
            folder.shelf(OBJECTIVE, writable=True)
            if folder
            else StoredShelf(open_store(scratch), writable=True)
        )
        try:
            if folder is None:
                _, result, _ = run_in_memory(config, None, observer, replace(launch, shelf=shelf), trials)
            elif is_resumed:
                result = resume_run(config, folder, observer, launch)
            else:
                result = start_run(config, folder, observer, None, launch)
        except NoModelError as error:
            raise UserError(
                f"No trial at the full budget is finite and feasible. {error.hint}".strip()
            ) from None
        trials = folder.trials(lambda warning: None) if folder else trials
        winners = _winners(result, trials, space, is_stepwise)
        with folder.store.locked() if folder else nullcontext():
            files = _files(winners, config, launch, shelf, observer)
            best, *front = unpacked(winners, files, _local_path(out))
    steps = [("", 0.0), *best.history, (best.text, best.budget)]
    schedule = [
        Stage(family.amount(start), family.amount(end), space.load(text))
        for (_, start), (text, end) in pairwise(steps)
    ]
    counts = result.generations, result.evaluations
    return MinimizeResult(best, front, trials_table(trials), *counts, result.stopped_by, schedule)


def _winners(result: RunResult, trials: Sequence[Trial], space: Space[Any], is_stepwise: bool) -> list[Trial]:
    """The best trial, then the front. The result's own entries stand in for rows that the folder has lost."""
    best, *front = (
        Trial(None, to_json(found.genome).decode(), found.fitness, scores=found.scores)
        for found in (result.best, *result.pareto_front)
    )
    rows = [t for t in trials if t.text == best.text and not t.repeat and (t.budget == 1 or is_stepwise)]
    row = min(rows, key=rank, default=best)
    estimate: dict[str, Any] = {"fitness": best.fitness, "standard_error": result.best.standard_error}
    return [replace(row, genome=space.load(row.text), **estimate), *pareto_front([*trials, *front], space)]


def _files(
    winners: Sequence[Trial], config: RunConfig, launch: Launch, shelf: Shelf, observer: Observer
) -> dict[str, Bundle | None]:
    """The winners' folders: from the shelf, from the run that they were inherited from, or computed again."""
    files = {key_of(trial): shelf.get(key_of(trial)) for trial in winners if trial.has_files}
    if launch.start_from is not None:
        source = RunFolder(open_store(launch.start_from)).shelf(OBJECTIVE, writable=False)
        for key in [key for key in files if files[key] is None]:
            if bundle := source.get(key):
                shelf.put(key, bundle)
                files[key] = bundle
    promised = winners if len(winners) <= LARGEST_FRONT else winners[:1]
    lost = [Step(t.text, t.budget, t.history) for t in promised if t.has_files and not files[key_of(t)]]
    if lost:
        observer.warn("The folder of a best trial is missing or damaged, so it is trained again.")
        scorer = cast(ObjectiveScorer, loop_for(config, Bundle({}), launch.family, shelf=shelf).scorer)
        [found] = drive([scorer.folders(lost)], evaluator_for(config.execution, relay(observer, None)))
        files |= found
        shelf.prune(set(map(key_of, winners)))
    return files


def _local_path(out: Location | None) -> Path | None:
    if out is None or "://" in (location := os.fspath(out).removeprefix("file://")):
        return None
    return user_path(location).absolute() / "best"


def _race(
    objective: Callable[..., object], rungs: int | None, top: float | None, is_stepwise: bool
) -> tuple[int, float]:
    """The number of rungs and the top one's budget, as given or as the objective's signature implies."""
    if not callable(objective):
        raise UserError(f"The objective must be a function, not {objective!r:.80}.")
    top, takes = int(top) if isinstance(top, Integral) else top, wishes(objective)
    if is_stepwise and "trial" not in takes:
        raise UserError("Population-based training needs an objective with a parameter called `trial`.")
    if "budget" in takes:
        budget = inspect.signature(objective).parameters["budget"]
        if top is None:
            top = budget.default if isinstance(budget.default, int | float) and budget.default > 1 else 1.0
        if budget.annotation in (int, "int") and not isinstance(top, int):
            raise UserError(
                "The objective's `budget` is an int, so give its largest value, such as max_budget=27."
            )
    elif not takes and (rungs not in (None, 1) or top not in (None, 1)):
        raise UserError("To race, the objective needs a parameter called `budget` or `trial`.")
    elif not takes or (rungs is None and top is None):  # a `trial` may serve only to log
        return 1, 1.0
    return RUNGS if rungs is None else rungs, 1.0 if top is None else top
