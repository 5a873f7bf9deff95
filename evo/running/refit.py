"""Training a finished run's ensemble once more: on the test rows too, or on another table."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from evo.config.settings import Backend, RunConfig, amended, decisive_settings, locate_source
from evo.running.checkpoints import Checkpoint
from evo.running.execution import evaluator_for, loop_for
from evo.running.folder import CONFIG, MANIFEST, REFIT, RESULT, SEARCH, TEST, RunFolder
from evo.running.journals import EVENTS, HISTORY, TRAITS
from evo.running.manifest import Manifest, source_checksum
from evo.running.observer import Observer
from evo.running.promotion import finish
from evo.running.start import prepare, relay
from evo.running.trials_file import TRIALS
from evo.search import final_model
from evo.search.driver import Steps, drive
from evo.search.folds import FoldScorer
from evo.search.result import RunResult
from evo.search.shelf import Shelf
from evo.storage.formats import FORMAT
from evo.storage.records import read_record, write_record
from evo.storage.store import Location, Store, open_store
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Model, Prepared
from evo_core.families.registry import find_family
from evo_core.io.settings import user_path
from evo_core.types import Record

if TYPE_CHECKING:
    import pandas as pd

# What `result.json` says of the test rows, which a refitted model has learned from.
OF_THE_TEST = ("headline", "decision", "best_network", "rmse_by_target")


class Refit(Record):
    """The content of `refit.json`. It is written first, so that a refit that broke off can be done again."""

    format: int = FORMAT
    run: str
    data: dict[str, JsonValue] | None = None  # for another table: its `source`, and how it is written

    @classmethod
    def of(cls, run: Location, source: Location | None, reading: Mapping[str, Any] = {}) -> "Refit":
        """Return a plan that holds in any working folder."""
        run = os.fspath(run).removeprefix("file://")
        data = None if source is None else {**reading, "source": locate_source(os.fspath(source), Path())}
        return cls(run=run if "://" in run else str(user_path(run).absolute()), data=data)


def refit(
    folder: Location,
    out: Location,
    *,
    data: "pd.DataFrame | Location | None" = None,
    backend: Backend | None = None,
    workers: int | None = None,
    address: str | None = None,
) -> RunResult:
    """Train a finished run's chosen genomes on all its rows, the test rows included, without searching again.

    Args:
        folder: The run's folder, which is left as it is.
        out: A new folder, which gets the model and a copy of the search's records.
        data: Another table with the same columns, or its path, to learn from in place of the run's rows.
        backend: `"ray"` or `"local"`; by default the run's.
        workers: The most actors.
        address: A Ray cluster to join.

    Returns:
        The new `result.json`. No rows are left to test on, so `details["refit"]` holds the run's own scores.

    Example:
        >>> import evo
        >>> config = evo.RunConfig(
        ...     data={"source": "sklearn:iris"}, search={"effort": 0.05}, execution={"backend": "local"}
        ... )
        >>> evo.run(config, "runs/tested").details["rows"]
        {'search': 120, 'test': 30}
        >>> evo.refit("runs/tested", "runs/final").details["rows"]
        {'search': 150, 'test': 0}
    """
    if data is None or isinstance(data, str | os.PathLike):
        plan, data = Refit.of(folder, data), None
    else:
        plan = Refit(run=Refit.of(folder, None).run, data={"source": None})
    execution = {"backend": backend, "workers": workers, "address": address}
    return refit_run(plan, RunFolder(open_store(out)), execution, Observer(), data)


def refit_run(
    plan: Refit, target: RunFolder, execution: Mapping[str, Any], observer: Observer, given: object = None
) -> RunResult:
    """Return what `refit` does."""
    source = RunFolder(open_store(plan.run))
    config, manifest, result = source.config(), source.manifest(), source.result()
    family: Any = find_family(config.family)
    if not hasattr(family, "with_test_rows"):
        raise UserError(f"The family `{config.family}` cannot be refitted. That takes `causal` or `carving`.")
    checkpoint = source.checkpoints.newest(observer.warn)
    if not (manifest and result and checkpoint) or checkpoint.generation != result.generations:
        raise UserError(
            f"The run in {source} has not finished. Wait for it, or continue it with `evo resume`."
        )
    if source.is_refit() and plan.data is None:
        raise UserError(f"The model in {source} is a refit already: it has learned from all the rows.")
    _check_free(target, plan)
    if plan.data is None:
        test = source.data(TEST, manifest)
        no_test = Bundle(test.meta, {name: array[:0] for name, array in test.arrays.items()})
        rows = Prepared(family.with_test_rows(source.data(SEARCH, manifest), test), no_test)
    else:
        config = amended(config, data=plan.data, split={"test": 0, "test_source": None})
        rows = prepare(config, given, family)
        observer.inferred(rows.columns, rows.notes)
        facts = {"columns": list(rows.columns), "notes": list(rows.notes)}
        manifest = manifest.model_copy(update=facts | {"source_checksum": source_checksum(config)})
    steps = _fit(config, rows.search, checkpoint, source.model())
    pool = evaluator_for(config.execution.changed(**execution), relay(observer, None))

    with target.store.locked():
        _check_free(target, plan)
        write_record(target.store, REFIT, plan)
        [model] = drive([steps], pool)
        details = family.assess(model, rows.search, rows.test)
        scores: dict[str, Any] = {
            name: result.details[name] for name in OF_THE_TEST if name in result.details
        }
        scores |= {"test": result.test, "baseline": result.baseline}
        details["refit"] = result.details.get("refit", scores)
        outcome = {"test": details.pop("test"), "baseline": details.pop("baseline"), "details": details}
        target.store.remove(CONFIG)
        _copy_records(source, target)
        _write_data(target, rows, manifest.model_copy(update={"settings": decisive_settings(config)}))
        target.store.remove(RESULT)
        result = finish(target, config.family, model, result.model_copy(update=outcome))
        target.write_config(config)  # last: without it, a half-written folder is no run
    return result


def resume_refit(folder: RunFolder, execution: Mapping[str, Any], observer: Observer) -> RunResult:
    """Return a refit's result, having done the refit again if it broke off or its model is lost."""
    if _is_whole(folder) and (result := folder.result()):
        observer.inform("The refit is complete.")
        return result
    again = "Give `evo refit` its run again, with another --out."
    plan = read_record(folder.store, REFIT, Refit, again)
    if plan is None or (plan.data and plan.data["source"] in (None, "-")):
        raise UserError(
            f"The refit in {folder} is not whole, and does not name all that it came from. {again}"
        )
    return refit_run(plan, folder, execution, observer)


def _is_whole(folder: RunFolder) -> bool:
    return {CONFIG, RESULT} <= set(folder.store.names()) and not folder.model_fault()


def _check_free(target: RunFolder, plan: Refit) -> None:
    """A folder is free too if no more than a plan is left in it, or the same refit broke off there."""
    is_same = read_record(target.store, REFIT, Refit, "Choose another --out.") == plan
    if target.store.names() != [REFIT] and (not is_same or _is_whole(target)):
        target.check_unused()


def _fit(config: RunConfig, data: Bundle, checkpoint: Checkpoint, model: Model) -> Steps[Model]:
    search = loop_for(config, data)
    folds: Any = search.family.cross_validation(data)
    if (selection := folds.repeat(model)) is None:  # the finalists are validated and weighed anew
        if _columns(model) != _columns(search.space):
            raise UserError(
                "This model can be refitted only on the same columns. Search anew, with `--from`."
            )
        return (yield from final_model.fit(search.scorer, checkpoint.restore(search.strategy)))
    scorer = FoldScorer(search.family, search.space, data, config.search, folds, Shelf())
    yield from scorer.fit(selection)
    fitted = (scorer.fitted[job] for job in selection.jobs)
    return scorer.assemble(selection, [each if isinstance(each, Bundle) else None for each in fitted])


def _columns(owner: Any) -> list[str]:
    return [column.name for column in owner.schema.columns]


def _copy_records(source: RunFolder, target: RunFolder) -> None:
    """What `status`, `trials` and `report` read."""
    _copy(source.store, target.store, [HISTORY, TRAITS, TRIALS, EVENTS])
    checkpoints = source.store.child("checkpoints")
    _copy(checkpoints, target.store.child("checkpoints"), checkpoints.names())


def _write_data(target: RunFolder, rows: Prepared, manifest: Manifest) -> None:
    checksums = {}
    for name, bundle in ((SEARCH, rows.search), (TEST, rows.test)):
        target.store.child("data").write(name, content := bundle.to_bytes())
        checksums[name] = hashlib.sha256(content).hexdigest()
    write_record(
        target.store, MANIFEST, manifest.model_copy(update={"format": FORMAT, "checksums": checksums})
    )


def _copy(source: Store, target: Store, names: list[str]) -> None:
    for name in names:
        if (content := source.read(name)) is not None:
            target.write(name, content)
