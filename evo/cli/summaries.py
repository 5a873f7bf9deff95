"""What a finished run or sweep prints."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from evo.cli.terminal import show, show_table, some
from evo.search.result import Found, RunResult
from evo_core.errors import counted, number, quoted

BASELINES = {"error": "baseline (majority)", "rmse": "baseline (mean)"}
ENDINGS = {
    "generations": "Stopped at the planned number of generations.",
    "evaluations": "Stopped at the planned number of evaluations.",
    "patience": "Stopped by patience: the last generations found nothing better.",
    "time_budget": "Stopped by the time budget.",
    "callback": "Stopped by a callback.",
    "exhausted": "Stopped because the last generations found no genome that was new.",
}
HOLDOUTS = {"entities": "new values of {}", "later": "later rows, by {}"}
WIDTH = 100
LOW_RECALL = 0.5


def show_run(result: RunResult, folder: str) -> None:
    """Print a run's result, and what its folder holds."""
    # Only the families of tables count their rows so. Another's details may hold anything under any name.
    rows = result.details.get("rows")
    details: Mapping[str, Any] = (
        result.details if isinstance(rows, dict) and set(rows) == {"search", "test"} else {}
    )
    show()
    if "refit" in details:
        _show_refit(details)
        show()
    if result.test:
        show_scores({"test": result.test, "baseline": result.baseline, **details})
        show()
    if result.in_use:
        _show_wrapped(result.in_use.reason)
    is_described = _show_model(details)
    search = f"{counted(result.evaluations, 'trial')} in {counted(result.generations, 'generation')}"
    ending = f" {ENDINGS[result.stopped_by]}" if result.stopped_by else ""
    _show_wrapped(f"Best of {search}: fitness {number(result.best.fitness)}.{ending}")
    if result.pareto_front or not is_described:
        _show_description(result.best)
    if result.pareto_front:
        show()
        show_table(["size", "fitness"], [[str(f.size), number(f.fitness)] for f in result.pareto_front])
    if result.failed:
        show(f"{counted(len(result.failed), 'genome')} failed; trials.csv gives the causes.")
    show(f"In {folder}: result.json, trials.csv, history.csv, model.npz, config.yaml and checkpoints/")


def show_scores(sections: Mapping[str, Any], noun: str = "test row") -> None:
    """Print a model's measures beside the baseline's, and beside those on harder rows."""
    test, baseline, holdouts = sections["test"], sections["baseline"], holdouts_in(sections.get("holdouts"))
    if first := sections.get("headline"):
        show(
            f"{first['measure']} {number(first['value'])} (95% interval {number(first['low'])} to "
            f"{number(first['high'])}) on {counted(sections['rows']['test'], noun)}; "
            f"the baseline has {number(baseline[first['measure']])}."
        )
        _show_holdouts(holdouts, first["measure"])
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
    columns = {"model": test, next((BASELINES[n] for n in test if n in BASELINES), "baseline"): baseline}
    columns |= {holdout_name(each): each["test"] for each in holdouts}
    rows = [
        [
            "brier (0 to 2)" if first and name == "brier" else name,  # it sums over the classes
            *(number(scores[name]) if name in scores else "" for scores in columns.values()),
        ]
        for name in test
    ]
    show_table(["measure", *columns], rows)


def _show_holdouts(holdouts: Sequence[Mapping[str, Any]], measure: str) -> None:
    for each in (each for each in holdouts if measure in each["test"]):
        score, baseline = each["test"][measure], each["baseline"][measure]
        rows = f"{holdout_name(each)} ({counted(each['rows'], 'row')})"
        show(f"{measure} {number(score)} on {rows}; the baseline has {number(baseline)}.")


def _show_refit(details: Mapping[str, Any]) -> None:
    show(f"The model has learned from all {details['rows']['search']:,} rows, and none is left to test it.")
    if first := details["refit"].get("headline"):
        score = f"{first['measure']} of {number(first['value'])}"
        show(f"The model that the search ended with had a test {score}.")
        _show_holdouts(holdouts_in(details.get("holdouts")), first["measure"])


def holdouts_in(section: object) -> list[dict[str, Any]]:
    """Return a result's further scores. A user's own family may keep anything under their name."""
    listed = section if isinstance(section, list) else []
    return [each for each in listed if isinstance(each, dict) and each.get("kind") in HOLDOUTS]


def holdout_name(holdout: Mapping[str, Any]) -> str:
    """Return what its rows are."""
    return HOLDOUTS[holdout["kind"]].format(quoted(holdout["column"]))


def _show_wrapped(text: str) -> None:
    show(textwrap.fill(text, WIDTH))


def _show_model(details: Mapping[str, Any]) -> bool:
    """Return whether that has described its architecture."""
    if importances := details.get("importances"):
        rises = [f"{name} ({number(rise, 2)})" for name, rise in importances.items()]
        show(f"Most important: {some(rises, 70)}")
    if features := details.get("features"):
        best_first = sorted(features, key=lambda each: -(each["gain"] or 0))
        show(f"Constructed columns: {some([each['formula'] for each in best_first], 65)}")
    if members := [each for each in details.get("ensemble", ()) if "learner" in each]:
        heaviest = max(members, key=lambda each: each["weight"])
        shares = Counter[str]()
        for each in members:
            shares[each["learner"]] += each["weight"]
        mix = ", ".join(f"{learner} {share:.0%}" for learner, share in shares.most_common())
        text = (
            f"The model averages {len(members)} members ({mix}). The heaviest is"
            if members[1:]
            else "The model is"
        )
        _show_wrapped(f"{text} {heaviest['architecture']}.")
    if held := details.get("held_rows"):
        show(f"The model file holds {counted(held, 'training row')}, encoded, with their targets.")
    return bool(members)


def _show_description(found: Found) -> None:
    """A mapping, such as the columns' roles, is shown grouped by its values."""
    for label, value in found.description.items():
        groups = {label: str(value)}
        if isinstance(value, dict):
            kinds = sorted({str(kind) for kind in value.values()})
            groups = {kind: some([name for name in value if str(value[name]) == kind], 70) for kind in kinds}
        for name, text in groups.items():
            show(textwrap.fill(text, WIDTH, initial_indent=f"  {name:<10} ", subsequent_indent=" " * 13))
