"""Starting and resuming a run in its folder."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from evo.config import Backend, RunConfig, amended, decisive_settings, locate_source, task_of
from evo.observer import Observer
from evo.result import HistoryRow, RunResult
from evo.search.driver import Steps, drive, evaluator_for
from evo.search.loop import Generation, Search
from evo.search.old_genetic import is_complete
from evo.search.state import State
from evo.storage.journals import Journals
from evo.storage.manifest import Manifest, environment, source_checksum
from evo.storage.run_folder import MANIFEST, MODEL, RunFolder
from evo.storage.store import Location, open_store
from evo_core.errors import UserError
from evo_core.families.interface import Model, Prepared
from evo_core.families.registry import find_family
from evo_workers import PoolEvent

if TYPE_CHECKING:
    import pandas as pd


def run(config: RunConfig, out: Location, *, data: "pd.DataFrame | None" = None) -> RunResult:
    """Search, and leave the model and its story in the new folder `out`.

    A DataFrame given as `data` takes the place of `config.data.source`.
    """
    return start_run(config, RunFolder(open_store(out)), Observer(), data)


def resume(
    folder: Location,
    *,
    generations: int | None = None,
    time_budget: float | str | None = None,
    patience: int | None = None,
    backend: Backend | None = None,
    workers: int | None = None,
    address: str | None = None,
) -> RunResult:
    """Continue a run from its newest checkpoint, or extend it to `generations` in all."""
    run_folder = RunFolder(open_store(folder))
    stop_rules = {"generations": generations, "time_budget": time_budget, "patience": patience}
    config = run_folder.config()
    execution = config.execution.changed(backend, workers, address)
    search = {rule: value for rule, value in stop_rules.items() if value is not None}
    return resume_run(
        amended(config, search=search, execution=execution.model_dump()), run_folder, Observer()
    )


def start_run(config: RunConfig, folder: RunFolder, observer: Observer, data: object = None) -> RunResult:
    """Nothing is written until the data and the cluster have proved good."""
    folder.check_unused()
    source = None if data is not None or config.data.source is None else config.data.source
    config = amended(config, data={"source": source and locate_source(source, Path())})
    prepared = prepare(config, data)
    observer.understood(prepared.columns, prepared.notes)
    searches = [_created(config, folder, prepared, observer)]
    del prepared  # the search reads the stored copy, exactly as a resume will
    with evaluator_for(config.execution, relay(observer, folder.journals)) as evaluator:
        return drive(searches, nullcontext(evaluator))[0]


def _created(
    config: RunConfig, folder: RunFolder, prepared: Prepared, observer: Observer
) -> Steps[RunResult]:
    with folder.store.locked():
        folder.check_unused()
        folder.create(config, prepared)
        del prepared
        return (yield from carry_on(config, folder, observer))


def resume_run(config: RunConfig, folder: RunFolder, observer: Observer) -> RunResult:
    with folder.store.locked():
        steps = carry_on(config, folder, observer)
        return drive([steps], evaluator_for(config.execution, relay(observer, folder.journals)))[0]


def run_in_memory(config: RunConfig, data: object) -> tuple[Model, RunResult, list[HistoryRow]]:
    """The same search without a folder."""
    prepared, history = prepare(config, data), list[HistoryRow]()
    search = Search(config, prepared.search)

    def steps() -> Steps[tuple[Model, RunResult]]:
        state = yield from search.evolve(State(), lambda generation: history.append(generation.row))
        return (yield from search.conclude(state, prepared.test))

    [(model, result)] = drive([steps()], evaluator_for(config.execution, relay(Observer(), None)))
    return model, result, history


def prepare(config: RunConfig, data: object = None) -> Prepared:
    family = find_family(config.family)
    prepared = family.prepare(task_of(config), data)
    family.space(prepared.search)  # refuses settings that do not fit this data
    return prepared


def carry_on(config: RunConfig, folder: RunFolder, observer: Observer) -> Steps[RunResult]:
    """Take a locked folder from wherever it stands to its result."""
    manifest = folder.manifest() or _complete_creation(config, folder)
    check_settings(config, manifest, folder)
    _warn_of_changes(config, manifest, observer)
    search = Search(config, folder.data("search.npz", manifest))
    test = folder.data("test.npz", manifest)
    checkpoint = folder.checkpoints.newest(observer.warn)
    state = checkpoint.restore(search.space.genome) if checkpoint else State()
    if state.generation > config.search.generations:
        raise UserError(
            f"{folder} is at generation {state.generation} already. --generations counts from the start."
        )
    result = folder.result()
    if config.search != (stored := folder.config()).search:
        folder.write_config(stored.model_copy(update={"search": config.search}))
    is_current = result and result.generations == state.generation and MODEL in folder.store.names()
    if result and is_current and is_complete(state, config.search):
        observer.inform("The run is complete. A higher --generations or --patience extends it.")
        return result

    def save(generation: Generation) -> None:
        # Journals first: rows past the last checkpoint can be cut off, but missing ones cannot be made up.
        folder.journals.record(generation.row, generation.survey)
        folder.checkpoints.save(generation.state, config.execution.keep_checkpoints)
        folder.journals.log(
            "generation", generation=generation.row.generation, seconds=round(generation.seconds, 4)
        )
        observer.advanced(generation.row)

    if result and not checkpoint:
        observer.warn(f"{folder} has no usable checkpoint. The search starts over, on the same course.")
    folder.journals.rewind(state.generation, observer.warn)
    folder.journals.log("started", generation=state.generation)
    observer.started(state.generation, config.search)
    state = yield from search.evolve(state, save)
    model, result = yield from search.conclude(state, test)
    folder.finish(config.family, model, result)
    return result


def _complete_creation(config: RunConfig, folder: RunFolder) -> Manifest:
    """After a driver that died while it wrote the first files."""
    if config.data.source is None:
        raise UserError(
            f"{folder} has no {MANIFEST}, and the run's data came from no file that could be read again. "
            "Start a new run in another folder."
        )
    return folder.create(config, prepare(config))


def check_settings(config: RunConfig, manifest: Manifest, folder: RunFolder) -> None:
    settings = decisive_settings(config)
    for key, was in manifest.settings.items():
        if settings.get(key) != was:
            raise UserError(
                f"The run in {folder} began with {key} = {was!r}, which is now {settings.get(key)!r}. "
                "Only the stopping rules and `execution` may change. Restore it, or run under a new name."
            )


def _warn_of_changes(config: RunConfig, manifest: Manifest, observer: Observer) -> None:
    if manifest.source_checksum and source_checksum(config) not in (None, manifest.source_checksum):
        observer.warn(
            f"{config.data.source} has changed. The run keeps to its own copy of the original data."
        )
    for name, now in environment().items():
        if (was := manifest.environment.get(name, now)) != now:
            observer.warn(f"The run began on {name} {was} and goes on with {now}; its last bits may differ.")


def relay(observer: Observer, journals: Journals | None) -> Callable[[PoolEvent], None]:
    def on_event(event: PoolEvent) -> None:
        (observer.inform if event.kind == "resized" else observer.warn)(event.message)
        if journals:
            journals.log(event.kind, message=event.message)

    return on_event
