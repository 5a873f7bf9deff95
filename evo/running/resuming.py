"""Going on with a stored run, as the command, Python and the service ask for it."""

from collections.abc import Mapping, Sequence
from typing import Any

from evo.config.settings import Backend, amended
from evo.running.changes import steered
from evo.running.folder import RunFolder
from evo.running.observer import Callbacks, Observer
from evo.running.refit import resume_refit
from evo.running.start import Launch, resume_run
from evo.search.result import RunResult
from evo.storage.store import Location, open_store


def resume(
    folder: Location,
    *,
    generations: int | None = None,
    time_budget: float | str | None = None,
    patience: int | None = None,
    catch: Sequence[type[Exception] | str] | None = None,
    backend: Backend | None = None,
    workers: int | None = None,
    address: str | None = None,
    allow_changes: bool = False,
    callbacks: Callbacks = (),
) -> RunResult:
    """Continue a run from its newest checkpoint, extend it, or make its model anew.

    Args:
        folder: The run's folder.
        generations: Stop at this generation, counted from the start. Given without `time_budget`, it
            clears a stored one.
        time_budget: The time for this call and later ones, such as `"10m"`. `"none"` clears a stored one.
        patience: Stop after so many generations without a new best.
        catch: Exceptions that fail a trial rather than stop the run.
        backend: `"ray"` or `"local"`.
        workers: The most actors.
        address: A Ray cluster to join.
        allow_changes: Go on although the code of your own family has changed, mixing old scores with new.
        callbacks: They see each new trial and generation, and can stop the search.

    Returns:
        What `result.json` holds.
    """
    changes = {"generations": generations, "time_budget": time_budget, "patience": patience, "catch": catch}
    execution = {"backend": backend, "workers": workers, "address": address}
    observer, launch = Observer(callbacks=callbacks), Launch(allow_changes=allow_changes)
    return go_on(RunFolder(open_store(folder)), changes, execution, observer, launch)


def go_on(
    folder: RunFolder,
    changes: Mapping[str, Any],
    execution: Mapping[str, Any],
    observer: Observer,
    launch: Launch,
) -> RunResult:
    """Return what `resume` does. A setting of the search that is None stays as it is."""
    if folder.is_refit() and all(value is None for value in changes.values()):
        return resume_refit(folder, execution, observer)
    config = steered(folder, observer, **changes)
    config = amended(config, execution=config.execution.changed(**execution).model_dump())
    return resume_run(config, folder, observer, launch)
