"""The commands that search: run and resume."""

import re
import time
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evo.cli import options
from evo.cli.options import given


def run(
    source: Annotated[
        str,
        Argument(metavar="DATA|CONFIG.yaml", help="A file or folder, sklearn:NAME, openml:ID, or a config."),
    ],
    target: Annotated[
        list[str] | None, Option(metavar="COL", help="The column to predict; repeatable.")
    ] = None,
    no_target: Annotated[bool, Option("--no-target", help="Only learn to fill missing values.")] = False,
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
    preset: Annotated[
        str | None, Option(metavar="NAME", help="For causal: default, shallow or paper.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The same seed gives the same answer.")] = None,
    assignments: options.Assignments = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="DIR", help="Start from another run, on this table or another.")
    ] = None,
    effort: Annotated[
        float | None,
        Option(metavar="X", help="Multiplies the work: 0.1 is a quick look.", rich_help_panel="Search"),
    ] = None,
    population: Annotated[
        int | None, Option(metavar="N", help="Genomes per generation.", rich_help_panel="Search")
    ] = None,
    generations: options.Generations = None,
    time_budget: options.TimeBudget = None,
    patience: options.Patience = None,
    catch: options.Catch = None,
    backend: options.Backend = None,
    workers: options.Workers = None,
    address: options.Address = None,
) -> None:
    """Search for the model that predicts the data best."""
    began = time.monotonic()
    from evo.cli.endings import plain_endings, watching
    from evo.config.documents import from_assignments, merged
    from evo.config.settings import RunConfig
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
                effort=effort,
                population=population,
                generations=generations,
                time_budget=time_budget,
                patience=patience,
                catch=catch,
            ),
            execution=given(backend=backend or (address and "ray"), workers=workers, address=address),
        )
        if time_budget == "none":
            flags["search"]["time_budget"] = None
        overrides = merged(from_assignments(assignments or []), flags)
        if start_from and not is_config:
            overrides = merged(_carried_over(start_from, source, overrides), overrides)
        config = RunConfig.load(source, **overrides) if is_config else RunConfig(**overrides)
    out = out or f"runs/{Path(source).stem.rpartition(':')[2]}-{datetime.now():%Y%m%d-%H%M%S}"

    with watching(out, given(workers=config.execution.workers, address=config.execution.address)) as progress:
        from evo.cli.summaries import show_run
        from evo.running.folder import RunFolder
        from evo.running.start import Launch, start_run
        from evo.storage.store import open_store

        launch = Launch(start_from=start_from, since=began)
        result = start_run(config, RunFolder(open_store(out)), progress, None, launch)
    show_run(result, out)


def _carried_over(folder: str, source: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Of the run that --from names: its family, its preset and its target, where no flag says otherwise."""
    from evo.cli.terminal import note
    from evo.running.folder import RunFolder
    from evo.storage.store import open_store
    from evo_core.errors import listed

    earlier = RunFolder(open_store(folder)).config()
    if given.get("family", earlier.family) != earlier.family:
        return {}
    left_out = earlier.data.model_dump(include={"drop"}).get("drop")
    if left_out and "drop" not in given["data"]:
        note(f"The run in {folder} left out {listed(left_out)}. This one does so only with --drop.")
    goal = earlier.data.model_dump(include={"target", "task"})
    has_goal = {"target", "task"} & set(given["data"]) or re.match(
        r"[a-z]{2,}:", source
    )  # as sklearn:iris has
    return {"family": earlier.family, "preset": earlier.preset, "data": {} if has_goal else goal}


def resume(
    folder: Annotated[str, Argument(metavar="DIR", help="A run's or a sweep's folder.")],
    effort: Annotated[
        float | None,
        Option(metavar="X", help="Raise the effort to this. No work is lost.", rich_help_panel="Search"),
    ] = None,
    generations: options.Generations = None,
    time_budget: options.TimeBudget = None,
    patience: options.Patience = None,
    catch: options.Catch = None,
    backend: options.Backend = None,
    workers: options.Workers = None,
    address: options.Address = None,
    allow_changes: options.AllowChanges = False,
) -> None:
    """Continue a run or a sweep where it stopped, or extend a run."""
    began = time.monotonic()
    from evo.cli.endings import watching

    stop_rules = given(effort=effort, generations=generations, time_budget=time_budget, patience=patience)
    flags = stop_rules | given(backend=backend, workers=workers, address=address)
    with watching(folder, flags) as progress:
        from evo.cli.summaries import show_run
        from evo.cli.sweeping import carry_out
        from evo.running.folder import RunFolder
        from evo.running.resuming import go_on
        from evo.running.start import Launch
        from evo.storage.store import open_store
        from evo.sweep.folder import SweepFolder, is_sweep
        from evo_core.errors import UserError

        store = open_store(folder)
        if is_sweep(store):
            if stop_rules or catch:
                raise UserError(
                    "To extend or change a sweep, edit its config and give that to `evo sweep` again."
                )
            stored = SweepFolder(store).config()
            update = {"execution": stored.execution.changed(backend, workers, address)}
            show = carry_out(stored.model_copy(update=update), folder, progress, allow_changes)
        else:
            changes = stop_rules | {"catch": catch or None}
            execution = {"backend": backend, "workers": workers, "address": address}
            launch = Launch(allow_changes=allow_changes, since=began)
            show = partial(show_run, go_on(RunFolder(store), changes, execution, progress, launch), folder)
    show()
