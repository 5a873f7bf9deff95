"""Going on with a stored run, as the command, Python and the service ask for it."""

from collections.abc import Mapping, Sequence
from typing import Any

from evo.config.settings import Backend, amended
from evo.running.changes import steered
from evo.running.effort import changes_for
from evo.running.folder import RunFolder
from evo.running.observer import Callbacks, Observer
from evo.running.refit import resume_refit
from evo.running.start import IS_REFIT, Launch, resume_run
from evo.search.result import RunResult
from evo.storage.store import Location, open_store
from evo_core.errors import UserError


def resume(
    folder: Location,
    *,
    effort: float | None = None,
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
        effort: Raise a table run's effort to this. The missing work is added in further generations, of
            more and larger models, and every earlier trial still counts.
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
    return go_on(RunFolder(open_store(folder)), changes | {"effort": effort}, execution, observer, launch)


def go_on(
    folder: RunFolder,
    changes: Mapping[str, Any],
    execution: Mapping[str, Any],
    observer: Observer,
    launch: Launch,
) -> RunResult:
    """Return what `resume` does. A setting of the search that is None stays as it is."""
    given = {name: value for name, value in changes.items() if value is not None}
    if folder.is_refit():
        if given:
            raise UserError(IS_REFIT.format(folder))
        return resume_refit(folder, execution, observer)
    raised = changes_for(given.pop("effort"), folder) if "effort" in given else {}
    config = steered(folder, observer, **raised | given)
    config = amended(config, execution=config.execution.changed(**execution).model_dump())
    return resume_run(config, folder, observer, launch)
