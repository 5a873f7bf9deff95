"""Which of a run's finished models is in use.

`model.npz` and `result.json` are the model in use. Once a run has been extended, `models/` keeps every
model that it has finished, each beside its own result. Validation alone decides between them.
"""

from contextlib import suppress
from typing import NamedTuple

from evo.running.folder import MODEL, MODELS, RESULT, RunFolder
from evo.running.model_file import model_from_bytes, model_to_bytes
from evo.search.result import InUse, RunResult
from evo.storage.records import DamagedError, read_record, write_record
from evo_core.families.interface import Model
from evo_core.families.registry import OBJECTIVE


class _Finished(NamedTuple):
    model: Model
    content: bytes
    result: RunResult

    @property
    def name(self) -> str:
        return _name(self.result)


def finish(folder: RunFolder, family: str, model: Model, result: RunResult) -> RunResult:
    """Store what came of a search without losing an earlier model, and return the run's result."""
    new, stored = _Finished(model, model_to_bytes(family, model), result), folder.result()
    old = _in_use(folder, stored) if stored and family != OBJECTIVE else None
    if stored is None or old is None:
        used, in_use = new, None
    elif _name(stored) == new.name:  # the search has not gone on, as when a file is mended
        used, in_use = old, stored.in_use
    else:
        for each in (old, new):
            folder.store.child(MODELS).write(f"{each.name}.npz", each.content)
            write_record(folder.store.child(MODELS), f"{each.name}.json", each.result)
        used, in_use = _choose(old, new)
    scores = {name: getattr(used.result, name) for name in ("test", "baseline", "details")}
    result = result.model_copy(update=scores | {"in_use": in_use})
    if used is new:
        folder.store.remove(RESULT)  # or a crash could leave an earlier result beside the new model
    if used is new or folder.model_fault():
        folder.store.write(MODEL, used.content)
    write_record(folder.store, RESULT, result)
    return result


def _choose(old: _Finished, new: _Finished) -> tuple[_Finished, InUse]:
    is_better = new.model.improves_on(old.model) if hasattr(new.model, "improves_on") else None
    if is_better is None:
        is_better = new.result.best.fitness < old.result.best.fitness
    used, other = (new, old) if is_better else (old, new)
    verdict = "it better than" if is_better else "no sure gain in"
    reason = (
        f"The model of generation {used.result.generations} is {'now' if is_better else 'still'} in use: "
        f"validation found {verdict} that of generation {other.result.generations}, which is kept as "
        f"{MODELS}/{other.name}.npz."
    )
    generations = {"generation": used.result.generations, "passed_over": other.result.generations}
    return used, InUse(**generations, file=f"{MODELS}/{used.name}.npz", reason=reason)


def _in_use(folder: RunFolder, stored: RunResult) -> _Finished | None:
    """None if it is lost, with its copy."""
    files, result = [MODEL], stored
    if stored.in_use:
        files.append(stored.in_use.file)
        # Without its own result, the whole search's fitness stands in, which is at least as hard to beat.
        result = stored.model_copy(update={"generations": stored.in_use.generation, "in_use": None})
        with suppress(DamagedError):
            own = stored.in_use.file.removesuffix(".npz") + ".json"
            result = read_record(folder.store, own, RunResult, "") or result
    for file in files:
        with suppress(DamagedError):
            content = folder.store.read(file) or b""
            return _Finished(model_from_bytes(content, file)[1], content, result)
    return None


def _name(result: RunResult) -> str:
    """Its generation and its trials: a limit on trials can end a run twice within one generation."""
    return f"{result.generations}-{result.evaluations}"
