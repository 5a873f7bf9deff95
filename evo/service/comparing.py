"""Runs side by side, and whether their scores compare."""

from collections.abc import Hashable, Sequence

from evo.report import plot_json
from evo.running.folder import RunFolder
from evo.running.inspection import RunStatus
from evo.service import scores
from evo.service.describing import describe
from evo.service.folders import ServedFolder
from evo.service.inspecting import details
from evo.service.schemas import Comparison, Run
from evo_core.errors import UserError, listed, quoted
from evo_core.plots import Axis, Chart, Series


def compare(folders: Sequence[ServedFolder]) -> Comparison:
    runs = [describe(folder) for folder in folders]
    if sweeps := [run.name for run in runs if run.kind == "sweep"]:
        raise UserError(f"Only runs compare, and {listed(sweeps)} is a sweep. Compare its cells.")
    labels = [f"{place}. {run.name}" for place, run in enumerate(runs, 1)]
    facts = [details(folder) for folder in folders]
    classes = [*map(_classes, folders)]
    differences: dict[str, Sequence[Hashable]] = {
        "Their test rows differ, so their test scores do not compare": [*map(_test_rows, folders)],
        "They predict different columns": [tuple(run.target) or None for run in runs],
        f"They score different things ({', '.join(dict.fromkeys(filter(None, classes)))})": classes,
        "They weigh their rows differently": [str(each.settings.get("data.weight")) for each in facts],
    }
    scores_compare = not any(map(_groups, differences.values()))
    differences["They search by different measures, so their fitness does not compare"] = [
        (run.family, str(each.settings.get("preset")), str(each.settings.get("model.metric")))
        if each.settings
        else None
        for run, each in zip(runs, facts, strict=True)
    ]
    cautions = [f"{what}: {groups}." for what, keys in differences.items() if (groups := _groups(keys))]
    series = [line for each in zip(labels, folders, runs, strict=True) if (line := _course(*each))]
    chart = Chart(
        "Best fitness so far",
        Axis("trials", "count"),
        Axis("fitness", "magnitude"),
        series,
        caption="Lower is better. It is measured without the test rows.",
    )
    return Comparison(
        runs=runs,
        details=facts,
        cautions=cautions,
        scores_compare=scores_compare,
        plots=[plot_json(chart)] if series else [],
    )


def _test_rows(folder: ServedFolder) -> Hashable:
    return (manifest := RunFolder(folder.store).manifest()) and scores.test_rows(folder, manifest)


def _classes(folder: ServedFolder) -> str | None:
    if not folder.result or not folder.result.test:
        return None
    if positive := scores.positive_of(folder.result):
        return f"the class {quoted(positive)}"
    return "a number" if "rmse" in folder.result.test else "all classes"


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
