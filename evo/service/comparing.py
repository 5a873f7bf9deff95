"""Runs side by side, and whether their scores compare."""

from collections.abc import Hashable, Sequence

from evo.report import plot_json
from evo.running.folder import TEST, RunFolder
from evo.running.inspection import RunStatus
from evo.service.describing import describe, details, document_of
from evo.service.folders import ServedFolder
from evo.service.schemas import Comparison, Run
from evo_core.errors import UserError, listed
from evo_core.io.sources import is_named
from evo_core.plots import Axis, Chart, Series


def compare(folders: Sequence[ServedFolder]) -> Comparison:
    runs = [describe(folder) for folder in folders]
    if sweeps := [run.name for run in runs if run.kind == "sweep"]:
        raise UserError(f"Only runs compare, and {listed(sweeps)} is a sweep. Compare its cells.")
    labels = [f"{place}. {run.name}" for place, run in enumerate(runs, 1)]
    facts = [details(folder) for folder in folders]
    differences: dict[str, Sequence[Hashable]] = {
        "Their test rows differ, so their test scores do not compare": [*map(_test_rows, folders)],
        "They predict different columns": [tuple(run.target) or None for run in runs],
        "They weigh their rows differently": [str(each.settings.get("data.weight")) for each in facts],
        "They search by different measures, so their fitness does not compare": [
            (run.family, str(each.settings.get("preset")), str(each.settings.get("model.metric")))
            if each.settings
            else None
            for run, each in zip(runs, facts, strict=True)
        ],
    }
    cautions = [f"{what}: {groups}." for what, keys in differences.items() if (groups := _groups(keys))]
    series = [line for each in zip(labels, folders, runs, strict=True) if (line := _course(*each))]
    chart = Chart(
        "Best fitness so far",
        Axis("trials", "count"),
        Axis("fitness", "magnitude"),
        series,
        caption="Lower is better. It is measured without the test rows.",
    )
    return Comparison(runs=runs, details=facts, cautions=cautions, plots=[plot_json(chart)] if series else [])


def _test_rows(folder: ServedFolder) -> Hashable:
    """Equal for runs that are tested on the same rows, whichever columns they use."""
    stored = RunFolder(folder.store)
    if (manifest := stored.manifest()) is None:
        return None
    document = document_of(folder, folder.standing())
    source, rows = str(document["data"].get("source")), stored.data(TEST, manifest).arrays.get("rows")
    is_of_one_table = manifest.source_checksum or is_named(source)
    if rows is None or not is_of_one_table or (document.get("split") or {}).get("test_source"):
        return manifest.checksums[TEST]
    seed = manifest.settings.get("seed") if source.startswith("generator:") else None
    sheet = manifest.settings.get("data.sheet")
    return manifest.source_checksum or source, str(seed), str(sheet), frozenset(rows.tolist())


def _groups(keys: Sequence[Hashable]) -> str:
    """Such as `runs 1 and 3 against run 2`; empty if all that are known agree."""
    places: dict[Hashable, list[str]] = {}
    for place, key in enumerate(keys, 1):
        if key is not None:
            places.setdefault(key, []).append(str(place))
    named = [
        f"runs {', '.join(most)} and {last}" if most else f"run {last}" for *most, last in places.values()
    ]
    return " against ".join(named) if len(named) > 1 else ""


def _course(label: str, folder: ServedFolder, run: Run) -> Series | None:
    if not isinstance(run.progress, RunStatus):
        return None
    rows = RunFolder(folder.store).journals.history(run.progress.generation)
    if not rows:
        return None
    evaluations, best = [row.evaluations for row in rows], [row.best for row in rows]
    return Series(label, evaluations, best, "line" if len(rows) > 1 else "dots")
