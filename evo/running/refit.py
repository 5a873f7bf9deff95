"""Training a finished run's ensemble once more, on the test rows too."""

import hashlib
from typing import Any

from evo.config.settings import Backend, RunConfig
from evo.running.checkpoints import Checkpoint
from evo.running.execution import evaluator_for, loop_for
from evo.running.folder import CONFIG, MANIFEST, SEARCH, START, TEST, RunFolder
from evo.running.manifest import Manifest
from evo.running.observer import Observer
from evo.running.start import relay
from evo.search import final_model
from evo.search.driver import Steps, drive
from evo.search.folds import FoldScorer
from evo.search.result import RunResult
from evo.search.shelf import Shelf
from evo.storage.records import write_record
from evo.storage.store import Location, Store, open_store
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Model
from evo_core.families.registry import find_family

# What `result.json` says of the test rows, which a refitted model has learned from.
OF_THE_TEST = ("headline", "decision", "best_network", "rmse_by_target")


def refit(
    folder: Location,
    out: Location,
    *,
    backend: Backend | None = None,
    workers: int | None = None,
    address: str | None = None,
) -> RunResult:
    """Train a finished run's chosen genomes on all its rows, the test rows included, without searching again.

    Args:
        folder: The run's folder, which is left as it is.
        out: A new folder, which gets the model and a copy of the search's records.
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
    return refit_run(folder, out, Observer(), backend, workers, address)


def refit_run(folder: Location, out: Location, observer: Observer, *execution: Any) -> RunResult:
    """Return what `refit` does."""
    source, target = RunFolder(open_store(folder)), RunFolder(open_store(out))
    config, manifest, result = source.config(), source.manifest(), source.result()
    family: Any = find_family(config.family)
    if not hasattr(family, "with_test_rows"):
        raise UserError(f"The family `{config.family}` cannot be refitted. That takes `causal` or `carving`.")
    checkpoint = source.checkpoints.newest(observer.warn)
    if not (manifest and result and checkpoint) or checkpoint.generation != result.generations:
        raise UserError(
            f"The run in {source} has not finished. Wait for it, or continue it with `evo resume`."
        )
    if "refit" in result.details:
        raise UserError(f"The model in {source} is a refit already: it has learned from all the rows.")
    target.check_unused()

    test = source.data(TEST, manifest)
    data = family.with_test_rows(source.data(SEARCH, manifest), test)
    pool = evaluator_for(config.execution.changed(*execution), relay(observer, None))
    [model] = drive([_fit(config, data, checkpoint, source.model())], pool)

    no_test = Bundle(test.meta, {name: array[:0] for name, array in test.arrays.items()})
    details = family.assess(model, data, no_test)
    scores = {name: result.details[name] for name in OF_THE_TEST if name in result.details}
    details["refit"] = {"test": result.test, "baseline": result.baseline, **scores}
    result = result.model_copy(
        update={"test": details.pop("test"), "baseline": details.pop("baseline"), "details": details}
    )
    with target.store.locked():
        target.check_unused()
        _copy_records(source, target, manifest, no_test)
        target.finish(config.family, model, result)
        _copy(source.store, target.store, [CONFIG])  # last: without it, a half-written folder is no run
    return result


def _fit(config: RunConfig, data: Bundle, checkpoint: Checkpoint, model: Model) -> Steps[Model]:
    search = loop_for(config, data)
    folds: Any = search.family.cross_validation(data)
    if folds is None:  # its final fit draws folds of its own, and weighs the finalists on those
        return (yield from final_model.fit(search.scorer, checkpoint.restore(search.strategy)))
    scorer = FoldScorer(search.family, search.space, data, config.search, folds, Shelf())
    yield from scorer.fit(selection := folds.repeat(model))
    fitted = (scorer.fitted[job] for job in selection.jobs)
    return scorer.assemble(selection, [each if isinstance(each, Bundle) else None for each in fitted])


def _copy_records(source: RunFolder, target: RunFolder, manifest: Manifest, test: Bundle) -> None:
    """What `status`, `trials` and `report` read."""
    journals = [name for name in source.store.names() if name.endswith((".csv", ".jsonl"))]
    _copy(source.store, target.store, journals)
    checkpoints = source.store.child("checkpoints")
    _copy(checkpoints, target.store.child("checkpoints"), checkpoints.names())
    _copy(source.store.child("data"), target.store.child("data"), [SEARCH, START])
    target.store.child("data").write(TEST, content := test.to_bytes())
    checksums = manifest.checksums | {TEST: hashlib.sha256(content).hexdigest()}
    write_record(target.store, MANIFEST, manifest.model_copy(update={"checksums": checksums}))


def _copy(source: Store, target: Store, names: list[str]) -> None:
    for name in names:
        if (content := source.read(name)) is not None:
            target.write(name, content)
