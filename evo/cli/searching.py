"""The commands that train: run, resume and sweep."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from evo.cli import options
from evo.cli.options import given

if TYPE_CHECKING:
    from evo.observer import Observer
    from evo.sweep.config import SweepConfig


def run(
    source: Annotated[
        str,
        Argument(metavar="DATA|CONFIG.yaml", help="A file or folder, sklearn:NAME, openml:ID, or a config."),
    ],
    target: Annotated[
        list[str] | None, Option(metavar="COL", help="The column to predict; repeatable.")
    ] = None,
    no_target: Annotated[bool, Option("--no-target", help="Only learn to fill holes.")] = False,
    drop: Annotated[
        list[str] | None, Option(metavar="COL", help="A column to leave out; repeatable.")
    ] = None,
    data: Annotated[str | None, Option(metavar="PATH", help="The data for a config.")] = None,
    encoding: options.Encoding = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="A new folder or s3:// address; by default in runs/.")
    ] = None,
    family: Annotated[
        str | None, Option(metavar="NAME", help="causal (the default), interventions, carving or crf.")
    ] = None,
    preset: Annotated[str | None, Option(metavar="default|paper", help="The protocol.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The same seed gives the same answer.")] = None,
    assignments: options.Assignments = None,
    population: Annotated[
        int | None, Option(metavar="N", help="Genomes per generation.", rich_help_panel="Search")
    ] = None,
    generations: options.Generations = None,
    time_budget: options.TimeBudget = None,
    patience: options.Patience = None,
    backend: options.Backend = None,
    workers: options.Workers = None,
    address: options.Address = None,
) -> None:
    """Search for the model that predicts the data best."""
    from evo.cli.endings import plain_endings, watching
    from evo.config import RunConfig
    from evo.documents import from_assignments, merged
    from evo_core.errors import UserError

    with plain_endings():
        is_config = source.lower().endswith((".yaml", ".yml"))
        if data is not None and not is_config:
            raise UserError("--data goes with a config file. Give the table once, as the argument.")
        flags = given(
            family=family,
            preset=preset,
            seed=seed,
            data=given(
                source=data if is_config else source,
                target=target or (() if no_target else None),
                task="completion" if no_target else None,
                drop=drop,
                encoding=encoding,
            ),
            search=given(
                population=population, generations=generations, time_budget=time_budget, patience=patience
            ),
            execution=given(backend=backend or (address and "ray"), workers=workers, address=address),
        )
        overrides = merged(from_assignments(assignments or []), flags)
        config = RunConfig.load(source, **overrides) if is_config else RunConfig(**overrides)
    out = out or f"runs/{Path(source).stem.rpartition(':')[2]}-{datetime.now():%Y%m%d-%H%M%S}"

    with watching(out, given(workers=config.execution.workers, address=config.execution.address)) as progress:
        from evo.cli.summaries import show_run
        from evo.running import start_run
        from evo.storage.run_folder import RunFolder
        from evo.storage.store import open_store

        result = start_run(config, RunFolder(open_store(out)), progress)
    show_run(result, out)


def resume(
    folder: Annotated[str, Argument(metavar="DIR", help="A run's or a sweep's folder.")],
    generations: options.Generations = None,
    time_budget: options.TimeBudget = None,
    patience: options.Patience = None,
    backend: options.Backend = None,
    workers: options.Workers = None,
    address: options.Address = None,
) -> None:
    """Continue a run or a sweep where it stopped, or extend a run."""
    from evo.cli.endings import watching

    stop_rules = given(generations=generations, time_budget=time_budget, patience=patience)
    flags = stop_rules | given(backend=backend, workers=workers, address=address)
    with watching(folder, flags) as progress:
        from evo.cli.summaries import show_run
        from evo.config import amended
        from evo.running import resume_run
        from evo.storage.run_folder import RunFolder
        from evo.storage.store import open_store
        from evo.sweep.folder import SweepFolder, is_sweep
        from evo_core.errors import UserError

        store = open_store(folder)
        if is_sweep(store):
            if stop_rules:
                raise UserError("To extend a sweep, change its config and give that to `evo sweep` again.")
            stored = SweepFolder(store).config()
            execution = stored.execution.changed(backend, workers, address)
            show = _sweep(stored.model_copy(update={"execution": execution}), folder, progress)
        else:
            config = RunFolder(store).config()
            execution = config.execution.changed(backend, workers, address)
            config = amended(config, search=stop_rules, execution=execution.model_dump())
            show = partial(show_run, resume_run(config, RunFolder(store), progress), folder)
    show()


def sweep(
    config: Annotated[Path, Argument(metavar="CONFIG.yaml", help="The sweep's config.")],
    out: Annotated[str, Option(metavar="DIR", help="A new folder, or this sweep's own to continue it.")],
    data: Annotated[Path | None, Option(metavar="FOLDER", help="Where the data sets' files are.")] = None,
    assignments: options.Assignments = None,
    backend: options.Backend = None,
    workers: options.Workers = None,
    address: options.Address = None,
) -> None:
    """Compare methods over data sets, missing rates and repetitions."""
    from evo.cli.endings import plain_endings, watching
    from evo.documents import from_assignments
    from evo.sweep.config import SweepConfig

    with plain_endings():
        loaded = SweepConfig.load(config, data, from_assignments(assignments or []))
        execution = loaded.execution.changed(backend, workers, address)
    with watching(out, given(workers=execution.workers, address=execution.address)) as progress:
        show = _sweep(loaded.model_copy(update={"execution": execution}), out, progress)
    show()


def _sweep(config: "SweepConfig", out: str, progress: "Observer") -> Callable[[], None]:
    """Returns what shows the outcome, for when the progress bar is gone."""
    from evo.cli.summaries import show_sweep
    from evo.storage.store import open_store
    from evo.sweep.folder import SweepFolder
    from evo.sweep.running import run_sweep

    outcome = run_sweep(config, SweepFolder(open_store(out)), progress)

    def show() -> None:
        show_sweep(outcome.summary, out)
        if outcome.failures:
            raise Exit(1)

    return show
