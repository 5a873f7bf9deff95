"""What a resume may change in a run, and what it must notice."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from evo.config.settings import RunConfig, amended, default_generations, find_preset
from evo.running.checkpoints import Checkpoint
from evo.running.fingerprint import GENOME, PYTHON, UNKNOWN, changed, fingerprint
from evo.running.folder import MANIFEST, RunFolder
from evo.running.manifest import Manifest, environment, source_checksum
from evo.running.observer import Observer
from evo.search.state import Cached, key_of
from evo.storage.records import write_record
from evo.storage.store import StorageError
from evo_core.errors import UserError, listed
from evo_core.families.interface import Family


def steered(folder: RunFolder, observer: Observer, **given: Any) -> RunConfig:
    """Return a run's config with a resume's stopping rules, none of them silently cut by a stored one."""
    config, changes = folder.config(), {key: value for key, value in given.items() if value is not None}
    if not {"generations", "time_budget"} & set(changes):
        return amended(config, search=changes)
    checkpoint, stored = folder.checkpoints.newest(lambda warning: None), config.search
    reached = checkpoint.generation if checkpoint else 0
    if "generations" in changes:
        for rule in ("time_budget", "evaluations"):
            if getattr(stored, rule) and rule not in changes:
                observer.inform(
                    f"The stored search.{rule} is cleared, since a number of generations was given."
                )
                changes[rule] = None
    if str(changes.get("time_budget")).lower() in ("none", str(math.inf)):
        changes["time_budget"] = None
    if "generations" not in changes:
        if changes["time_budget"] and stored.generations and reached >= stored.generations:
            changes["generations"] = None  # the time is there to be spent
        elif not (changes["time_budget"] or stored.generations or stored.evaluations):
            usual = default_generations(find_preset(dict(config)), stored.effort)
            changes["generations"] = max(reached, usual or 1)
    return amended(config, search=changes)


def before_the_cut(cut: Checkpoint, folder: RunFolder) -> tuple[Checkpoint | None, dict[str, Cached]]:
    """Go back to before `search.evaluations` cut a generation short, to go on as a longer run would have.

    Returns:
        The last checkpoint before the cut, if any, and the scores that were found since, by `cache_key`.
    """
    trials = folder.journals.trials(cut.inherited + cut.evaluations)
    checkpoint = folder.checkpoints.newest(lambda warning: None, uncut=True)
    first = checkpoint.generation + 1 if checkpoint else 1
    return checkpoint, {key_of(trial): Cached.of(trial) for trial in trials if trial.generation >= first}


def check_code(manifest: Manifest, family: Family, folder: RunFolder) -> None:
    """Refuse to go on unless the user's objective or family is known to be the same."""
    if not manifest.code:
        return
    now = fingerprint(family)
    if PYTHON in manifest.code:
        names = changed(manifest.code, now)
    else:
        from evo.storage.migrations.fingerprints import changed_since_format_2

        names = changed_since_format_2(manifest.code, family)
    if not names:
        return
    known = [name for name in names if now.get(name) != UNKNOWN]
    cause = (
        f"Your code has changed since the run in {folder} began: {listed(known)}."
        if known
        else f"There is no telling whether {listed(names)} has changed since the run in {folder} began."
    )
    if all(name.startswith(GENOME) for name in names):
        raise UserError(
            f"{cause} Start a new run from it (`start_from=`), which keeps the scores that still hold."
        )
    raise UserError(
        f"{cause} Its scores may no longer hold. Start a new run from it (`start_from=` or --from), or go on "
        "regardless (`allow_changes=True` or --allow-changes)."
    )


@contextmanager
def following_code(manifest: Manifest, family: Family, folder: RunFolder) -> Iterator[Callable[[], None]]:
    """Keep the stored fingerprint to the code that runs, and to what that code changes as it does.

    A counter, a cache or a log is left out. Anything else, such as an estimator that the objective fits, may
    be as it was at first or as the run left it. The fingerprint is brought up to date when the block ends,
    and by calling what the block is given.
    """
    before = fingerprint(family)
    first: dict[str, str] = dict(before)
    if PYTHON in manifest.code and not changed(manifest.code, before):
        first = {name: digests.split()[0] for name, digests in manifest.code.items()}

    def follow() -> None:
        nonlocal manifest
        now, code = fingerprint(family) if first else before, {}
        for name, digest in list(first.items()):
            has_grown = now.lengths.get(name) != before.lengths.get(name)
            if now.get(name) != before.get(name) and (name in before.tallies or has_grown):
                del first[name]
            else:
                code[name] = " ".join(dict.fromkeys([digest, now.get(name, digest)]))
        if code != manifest.code:
            write_record(folder.store, MANIFEST, manifest := manifest.model_copy(update={"code": code}))

    try:
        yield follow
    finally:
        with suppress(StorageError, UserError):
            follow()


def check_not_past(checkpoint: Checkpoint | None, config: RunConfig, folder: RunFolder) -> None:
    """Refuse stopping rules that the run is already past."""
    if checkpoint and checkpoint.generation > (config.search.generations or math.inf):
        raise UserError(
            f"{folder} is at generation {checkpoint.generation} already. Generations count from the start."
        )
    if checkpoint and checkpoint.evaluations > (config.search.evaluations or math.inf):
        raise UserError(
            f"{folder} has {checkpoint.evaluations} evaluations already. They count from the start."
        )


def warn_of_changes(config: RunConfig, manifest: Manifest, observer: Observer) -> None:
    """Warn of what has changed around a run without stopping it."""
    if manifest.source_checksum and source_checksum(config) not in (None, manifest.source_checksum):
        observer.warn(
            f"{config.data.source} has changed. The run keeps to its own copy of the original data."
        )
    for name, now in environment().items():
        if (was := manifest.environment.get(name, now)) != now:
            observer.warn(f"The run began on {name} {was} and goes on with {now}; its last bits may differ.")
    if manifest.format > 1 and manifest.genome_timeout != config.execution.genome_timeout:
        observer.warn("execution.genome_timeout has changed, so other trials may now count as failed.")
