"""The command that compares methods: sweep."""

import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from evo.cli import options
from evo.cli.options import given

if TYPE_CHECKING:
    from evo.running.observer import Observer
    from evo.sweep.config import SweepConfig
    from evo.sweep.summary import Section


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
    from evo.config.documents import from_assignments
    from evo.sweep.config import SweepConfig

    with plain_endings():
        loaded = SweepConfig.load(config, data, from_assignments(assignments or []))
        execution = loaded.execution.changed(backend, workers, address)
    with watching(out, given(workers=execution.workers, address=execution.address)) as progress:
        show = carry_out(loaded.model_copy(update={"execution": execution}), out, progress)
    show()


def carry_out(
    config: "SweepConfig", out: str, progress: "Observer", allow_changes: bool = False
) -> Callable[[], None]:
    """Run a sweep, and return what shows its outcome once the progress bar is gone."""
    from evo.storage.store import open_store
    from evo.sweep.folder import SweepFolder
    from evo.sweep.running import run_sweep

    outcome = run_sweep(config, SweepFolder(open_store(out)), progress, allow_changes)

    def show() -> None:
        show_sweep(outcome.summary, out)
        if outcome.failures:
            raise Exit(1)

    return show


def show_sweep(sections: "Sequence[Section]", folder: str) -> None:
    """Print a sweep's summary."""
    from evo.cli.terminal import show, show_table

    for section in sections:
        show(f"\n{section.title}\n")
        if section.header:
            show_table(section.header, section.rows)
        show(textwrap.fill(section.caption, 100))
    show(f"\nIn {folder}: results.csv, summary.md, summary.tex, any diagrams, and the runs under cells/")
