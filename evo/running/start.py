"""Starting and resuming a run, in its folder or in memory."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from evo.config.settings import RunConfig, amended, anchored, task_of
from evo.running.changes import (
    before_the_cut,
    check_code,
    check_not_past,
    following_code,
    warn_of_changes,
)
from evo.running.effort import check_settings
from evo.running.execution import evaluator_for, loop_for
from evo.running.fingerprint import fingerprint
from evo.running.folder import MANIFEST, SEARCH, START, TEST, RunFolder
from evo.running.journals import Journals
from evo.running.manifest import Manifest
from evo.running.observer import Callbacks, Observer
from evo.running.promotion import finish
from evo.running.warm_start import inherit, start_bundle
from evo.search.driver import Steps, drive
from evo.search.loop import Generation, Loop
from evo.search.result import HistoryRow, RunResult
from evo.search.shelf import Shelf
from evo.search.state import State, key_of, stop_rule
from evo.search.trials import Trial
from evo.storage.store import Location, open_store
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Family, Model, Prepared
from evo_core.families.registry import find_family
from evo_core.space.interface import with_defaults
from evo_workers import PoolEvent, TrainerError

if TYPE_CHECKING:
    import pandas as pd

IS_REFIT = "{} is a refit. Extend the run that it came from, and refit that again."


def run(
    config: RunConfig,
    out: Location,
    *,
    data: "pd.DataFrame | None" = None,
    start_from: Location | None = None,
    callbacks: Callbacks = (),
) -> RunResult:
    """Search for the best model, and store it with every trial and all that it takes to resume.

    Args:
        config: The run's settings.
        out: A new folder, or an address such as `s3://bucket/run`.
        data: A table that takes the place of `config.data.source`.
        start_from: Another run's folder. Its trials are reused if their scores still hold. If not, its best
            genomes open the search.
        callbacks: They see each trial and generation, and can stop the search.

    Returns:
        What `result.json` holds.

    Example:
        >>> config = RunConfig(
        ...     data={"source": "sklearn:iris"},
        ...     preset="paper",
        ...     search={"population": 4, "generations": 2},
        ...     execution={"backend": "local"},
        ... )
        >>> result = run(config, "iris-run")
        >>> result.stopped_by, result.test["error"] < result.baseline["error"]
        ('generations', True)
    """
    observer = Observer(callbacks=callbacks)
    return start_run(config, RunFolder(open_store(out)), observer, data, Launch(start_from=start_from))


@dataclass(frozen=True)
class Launch:
    """What one call brings to a run, beside its config.

    Args:
        family: The family, if it is not the one that the config names.
        initial: Genomes to try first, as JSON.
        start_from: For a new run: another, whose trials it starts from.
        allow_changes: Whether a resume goes on although the user's code has changed.
        shelf: For a run without a folder: where it keeps what its state refers to.
        since: When the time budget began, by `time.monotonic`.
    """

    family: Family | None = None
    initial: Sequence[str] = ()
    start_from: Location | None = None
    allow_changes: bool = False
    shelf: Shelf | None = None
    since: float = field(default_factory=time.monotonic)


def start_run(
    config: RunConfig,
    folder: RunFolder,
    observer: Observer,
    data: object = None,
    launch: Launch | None = None,
) -> RunResult:
    """Return the result of a new run. Nothing is written until the data and the cluster have proved good."""
    launch = launch or Launch()
    folder.check_unused()
    config = amended(config, data={"source": None}) if data is not None else config
    config = RunConfig(**anchored(config.model_dump(), Path()))

    def steps(prepared: Prepared, start: Bundle | None) -> Steps[RunResult]:
        with folder.store.locked():
            folder.check_unused()
            if folder.store.names():
                folder.store.child("data").remove(START)
            folder.create(config, prepared, fingerprint(launch.family or find_family(config.family)), start)
            del prepared, start  # the search reads the stored copy, exactly as a resume will
            return (yield from carry_on(config, folder, observer, launch))

    searches = [steps(*_set_up(config, data, observer, launch))]
    with (
        observer.until_the_end(),
        evaluator_for(config.execution, relay(observer, folder.journals)) as evaluator,
    ):
        return drive(searches, nullcontext(evaluator))[0]


def resume_run(
    config: RunConfig, folder: RunFolder, observer: Observer, launch: Launch | None = None
) -> RunResult:
    """Return the result of a stored run, having taken it to its end."""
    with observer.until_the_end(), folder.store.locked():
        steps = carry_on(config, folder, observer, launch or Launch())
        return drive([steps], evaluator_for(config.execution, relay(observer, folder.journals)))[0]


def run_in_memory(
    config: RunConfig,
    data: object,
    observer: Observer | None = None,
    launch: Launch | None = None,
    trials: list[Trial] | None = None,
) -> tuple[Model, RunResult, list[HistoryRow]]:
    """Return the model, the result and the history of a search without a folder."""
    observer, launch, history = observer or Observer(), launch or Launch(), list[HistoryRow]()
    prepared, start = _set_up(config, data, observer, launch)
    search = loop_for(
        config, prepared.search, launch.family, start.meta["initial"] if start else (), launch.shelf
    )
    inherited = _inherited(search, start)

    def keep(new: Sequence[Trial], *rows: HistoryRow) -> None:
        history.extend(rows)
        if trials is not None:
            trials.extend(new)

    keep(inherited)
    steps = _observed(
        config,
        search,
        search.inherit(inherited, _inherited(search, start, "hints")),
        prepared.test,
        observer,
        launch,
        lambda g: keep(g.trials, g.row),
    )
    observer.begin(config, None)
    with observer.until_the_end():
        [(model, result)] = drive([steps], evaluator_for(config.execution, relay(observer, None)))
    observer.end(result)
    return model, result, history


def prepare(config: RunConfig, data: object = None, family: Family | None = None) -> Prepared:
    """Return a run's data, read and split, having refused any settings that do not fit it."""
    family = family or find_family(config.family)
    prepared = family.prepare(task_of(config), data)
    if not all(isinstance(getattr(prepared, part, None), Bundle) for part in ("search", "test")):
        raise TrainerError(
            f"The family's `prepare` must give a Prepared of two Bundles, not {prepared!r:.80}."
        )
    loop_for(config, prepared.search, family)
    return prepared


def carry_on(config: RunConfig, folder: RunFolder, observer: Observer, launch: Launch) -> Steps[RunResult]:
    """Take a locked folder from wherever it stands to its result, and return that."""
    if folder.is_refit():
        raise UserError(IS_REFIT.format(folder))
    family = launch.family or find_family(config.family)
    manifest = folder.manifest() or _complete_creation(config, folder, family, launch)
    check_settings(config, family, manifest, folder)
    warn_of_changes(config, manifest, observer)
    start = folder.data(START, manifest) if START in manifest.checksums else None
    initial = start.meta["initial"] if start else ()
    shelf = folder.shelf(config.family, writable=True)
    search = loop_for(config, folder.data(SEARCH, manifest, config.search.effort), family, initial, shelf)
    test = folder.data(TEST, manifest)
    checkpoint, result = folder.checkpoints.newest(observer.warn), folder.result()
    try:
        check_code(manifest, family, folder)
        is_same_code = True
    except UserError:
        if checkpoint and not launch.allow_changes:
            raise
        is_same_code = False
    check_not_past(checkpoint, config, folder)
    for loss in folder.losses(checkpoint):
        observer.warn(loss)
    if config.search != (stored := folder.config()).search:
        folder.write_config(stored.model_copy(update={"search": config.search}))

    is_complete = checkpoint and stop_rule(checkpoint, config.search)
    untried = [text for text in launch.initial if text not in initial]
    if untried and checkpoint:
        trials = folder.journals.trials(checkpoint.last_trial)
        tried = {trial.text for trial in trials if trial.budget == 1 or config.search.method == "pbt"}
        untried = [text for text in untried if text not in tried]
    if untried and is_complete:
        raise UserError(f"The search in {folder} is complete. To try new initial genomes, extend it too.")
    is_current = result and checkpoint and result.generations == checkpoint.generation
    if is_current and (fault := folder.model_fault()):
        observer.warn(f"{fault} It is made anew.")
        if result and config.search == stored.search and result.stopped_by in ("time_budget", "callback"):
            search.stopped_by = result.stopped_by  # mending a model must not extend the search
    elif result and is_current and is_complete:
        observer.inform("The run is complete. More generations, patience or time extend it.")
        return result
    elif result and not checkpoint:
        observer.warn(f"{folder} has no usable checkpoint. The search starts over, with the same trials.")
    if checkpoint and checkpoint.is_cut and untried:  # going back could lose trials, as the course changes
        checkpoint = checkpoint.model_copy(update={"is_cut": False})
    elif checkpoint and checkpoint.is_cut and not is_complete:
        last = (
            t for t in folder.journals.trials(checkpoint.last_trial) if t.generation == checkpoint.generation
        )
        search.scorer.seconds.update({key_of(trial): trial.seconds for trial in last if trial.seconds})
        checkpoint, search.known = before_the_cut(checkpoint, folder)

    state = checkpoint.restore(search.strategy) if checkpoint else State()
    folder.journals.rewind(state.generation, state.inherited + state.evaluations, search.genes)
    if not checkpoint:
        folder.journals.record_trials(inherited := _inherited(search, start))
        state = search.inherit(inherited, _inherited(search, start, "hints"))
    state = search.enqueue(state, untried)
    folder.journals.log("started", generation=state.generation)
    observer.begin(config, folder.identity())

    with following_code(manifest, family, folder) as follow_code:
        if not is_same_code:
            shelf.finished.clear()
            follow_code()

        def save(generation: Generation) -> None:
            if generation.state.generation == state.generation + 1:
                follow_code()
            # Journals first: rows past the last checkpoint can be cut off, but none can be made up.
            folder.journals.record(generation)
            folder.checkpoints.save(generation.state, search.strategy, config.execution.keep_checkpoints)
            folder.journals.log_times(generation)

        model, result = yield from _observed(config, search, state, test, observer, launch, save)
    result = finish(folder, config.family, model, result)
    observer.fitted(model)
    observer.end(result)
    return result


def relay(observer: Observer, journals: Journals | None) -> Callable[[PoolEvent], None]:
    """Return what passes a pool's events on."""

    def on_event(event: PoolEvent) -> None:
        (observer.inform if event.kind == "resized" else observer.warn)(event.message)
        if journals:
            journals.log(event.kind, message=event.message)

    return on_event


def _set_up(
    config: RunConfig, data: object, observer: Observer, launch: Launch
) -> tuple[Prepared, Bundle | None]:
    family = launch.family or find_family(config.family)
    prepared = prepare(config, data, family)
    observer.inferred(prepared.columns, prepared.notes)
    if launch.start_from is None:
        return prepared, start_bundle(launch.initial)
    source, space = RunFolder(open_store(launch.start_from)), with_defaults(family.space(prepared.search))
    best, trials, hints = inherit(
        source, config, prepared, space, fingerprint(family), observer, launch.allow_changes
    )
    return prepared, start_bundle([*launch.initial, *best], trials, hints)


def _inherited(search: Loop, start: Bundle | None, part: str = "trials") -> list[Trial]:
    return [Trial.load(trial, search.space) for trial in start.meta.get(part, ())] if start else []


def _observed(
    config: RunConfig,
    search: Loop,
    state: State,
    test: Bundle,
    observer: Observer,
    launch: Launch,
    save: Callable[[Generation], None],
) -> Steps[tuple[Model, RunResult]]:
    def on_generation(generation: Generation) -> bool:
        save(generation)
        observer.advanced(generation.row)
        unseen = (t for t in generation.trials if not search.known or key_of(t) not in search.known)
        return observer.call_back(unseen, generation.row)

    observer.started(state.generation, config.search)
    if search.stopped_by is None:
        state = yield from search.evolve(state, on_generation, test, launch.since)
    return (yield from search.conclude(state, test))


def _complete_creation(config: RunConfig, folder: RunFolder, family: Family, launch: Launch) -> Manifest:
    """After a driver that died while it wrote the first files."""
    if config.data.source in (None, "-") and launch.family is None:
        raise UserError(
            f"{folder} has no {MANIFEST}, and the run's data came from no file that could be read again. "
            "Start a new run in another folder."
        )
    return folder.create(config, prepare(folder.config(), None, family), fingerprint(family))
