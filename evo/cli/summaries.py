"""What a finished run or sweep prints."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from evo.cli.terminal import show, show_table
from evo.search.result import Found, RunResult
from evo_core.errors import counted, quoted

BASELINES = {"error": "baseline (majority)", "rmse": "baseline (mean)"}
ENDINGS = {
    "generations": "Stopped at the planned number of generations.",
    "evaluations": "Stopped at the planned number of evaluations.",
    "patience": "Stopped by patience: the last generations found nothing better.",
    "time_budget": "Stopped by the time budget.",
    "callback": "Stopped by a callback.",
    "exhausted": "Stopped because the last generations found no genome that was new.",
}
HOLDOUTS = {"entities": "new values of {}", "later": "later rows by {}"}
WIDTH = 100
MOST_COLUMNS = 6  # of a table's, in any one list
LOW_RECALL = 0.5


def show_run(result: RunResult, folder: str) -> None:
    """Print a run's `result`, and what its `folder` holds."""
    # Only the families of tables count their rows so. Another's details may hold anything under any name.
    rows = result.details.get("rows")
    details: Mapping[str, Any] = (
        result.details if isinstance(rows, dict) and set(rows) == {"search", "test"} else {}
    )
    show()
    if "refit" in details:
        show(
            f"The model has learned from all {details['rows']['search']:,} rows, and none is left to test it."
        )
        if before := details["refit"].get("headline"):
            show(f"Before that, its test {before['measure']} was {before['value']:.4g}.")
        show()
    if result.test:
        show_scores({"test": result.test, "baseline": result.baseline, **details})
        show()
    if result.in_use:
        _show_wrapped(result.in_use.reason)
    _show_model(details)
    show(
        f"Best of {counted(result.evaluations, 'trial')} in {counted(result.generations, 'generation')}: "
        f"fitness {result.best.fitness:.4g}"
    )
    if "held_rows" not in details or result.pareto_front:  # else the ensemble has been described
        _show_description(result.best)
    if result.pareto_front:
        show()
        show_table(["size", "fitness"], [[str(f.size), f"{f.fitness:.4g}"] for f in result.pareto_front])
    if result.failed:
        show(f"{counted(len(result.failed), 'genome')} failed; trials.csv gives the causes.")
    if result.stopped_by:
        show(ENDINGS[result.stopped_by])
    show(f"\nIn {folder}: result.json, trials.csv, history.csv, model.npz, config.yaml and checkpoints/")


def show_scores(sections: Mapping[str, Any]) -> None:
    """Print a model's measures beside the baseline's."""
    test, baseline = sections["test"], sections["baseline"]
    if first := sections.get("headline"):
        show(
            f"{first['measure']} {first['value']:.4g} (95% interval {first['low']:.4g} to "
            f"{first['high']:.4g}) on {counted(sections['rows']['test'], 'test row')}; "
            f"the baseline has {baseline[first['measure']]:.4g}."
        )
    if (decision := sections.get("decision")) and (present := decision["found"] + decision["missed"]):
        threshold = decision["threshold"]
        show(
            f"Class {quoted(decision['positive'])}: found {decision['found']:,} of {present:,}, with "
            f"{counted(decision['false_alarms'], 'false alarm')}, "
            f"at a threshold of {0.5 if threshold is None else threshold:.3g}."
        )
        if threshold is None and decision["recall"] < LOW_RECALL:
            show("To find more, run with --set model.threshold=f1 or --set model.threshold.recall=0.9.")
    if first:
        show()
    rows = [[name, f"{value:.4g}", f"{baseline.get(name, math.nan):.4g}"] for name, value in test.items()]
    show_table(["test", "model", next((BASELINES[n] for n in test if n in BASELINES), "baseline")], rows)
    if first and "brier" in test:
        show("brier sums over the classes, so it runs from 0 to 2.")


def holdouts_in(section: object) -> list[dict[str, Any]]:
    """Return a result's further scores. A user's own family may keep anything under their name."""
    listed = section if isinstance(section, list) else []
    return [each for each in listed if isinstance(each, dict) and each.get("kind") in HOLDOUTS]


def holdout_name(holdout: Mapping[str, Any]) -> str:
    """Return what its rows are."""
    return HOLDOUTS[holdout["kind"]].format(quoted(holdout["column"]))


def _show_wrapped(text: str) -> None:
    show(textwrap.fill(text, WIDTH))


def _show_model(details: Mapping[str, Any]) -> None:
    if importances := details.get("importances"):
        rows = [[name, f"{rise:.3g}"] for name, rise in list(importances.items())[:MOST_COLUMNS]]
        show_table(["column", "importance (rise in loss if shuffled)"], rows)
        if len(rows) < len(importances):
            show(f"`evo explain` lists all {len(importances):,}.")
        show()
    if members := details.get("ensemble"):
        networks = counted(sum(member["seeds"] for member in members), "network")
        text = f"The model averages {networks} of {counted(len(members), 'genome')}. "
        show(
            textwrap.fill(
                f"{text}The heaviest ({members[0]['weight']:.0%}): {members[0]['architecture']}.", 100
            )
        )
    if held := details.get("held_rows"):
        show(
            f"The model file holds {counted(held, 'training row')}, encoded, with their targets. "
            "To forbid that, run with --set model.neighbours=false."
        )


def _show_description(found: Found) -> None:
    """A mapping, such as the columns' roles, is shown grouped by its values."""
    for label, value in found.description.items():
        groups = {label: str(value)}
        if isinstance(value, dict):
            kinds = sorted({str(kind) for kind in value.values()})
            groups = {kind: _some([name for name in value if str(value[name]) == kind]) for kind in kinds}
        for name, text in groups.items():
            show(textwrap.fill(text, 100, initial_indent=f"  {name:<10} ", subsequent_indent=" " * 13))


def _some(names: Sequence[str]) -> str:
    more = len(names) - MOST_COLUMNS
    return ", ".join(names) if more <= 1 else f"{', '.join(names[:MOST_COLUMNS])} and {more:,} more"
