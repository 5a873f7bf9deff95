"""What a report shows of `result.json`: the scores, the members and the constructed columns."""

from collections.abc import Iterator
from typing import Any

from evo.report.page import Score
from evo.search.result import RunResult
from evo_core.errors import number
from evo_core.plots import Cell, Plot, Table

SHOWN_ELSEWHERE = ("headline", "importances", "held_rows", "refit", "validated")
KEYS = {
    "holdouts": {"kind", "column", "rows", "test", "baseline"},
    "ensemble": {"weight", "learner", "architecture"},
    "features": {"formula", "gain"},
}
NAMES = {"best_network": "best member"}  # which need not be a network
MOST_FEATURES = 100


def scores(result: RunResult) -> list[Score]:
    """Return each test measure, beside the same on harder rows and that of the model's rivals."""
    beside = {f"on {_rows_of(holdout)}": holdout["test"] for holdout in _listed(result, "holdouts")}
    beside |= {
        name: each for name, each in _rivals(result).items() if name == "baseline" or each != result.test
    }
    return [
        Score(
            "test " + _words(measure),
            value,
            {name: section[measure] for name, section in beside.items() if measure in section},
        )
        for measure, value in result.test.items()
    ]


def holdouts(result: RunResult) -> list[Plot]:
    """Return a table of the scores for new entities and for later rows, each with its own baseline."""
    found = _listed(result, "holdouts")
    sections = [(each["test"], each["baseline"]) for each in found]
    rows: list[list[Cell]] = [
        [_words(measure), value, *(side.get(measure, "") for pair in sections for side in pair)]
        for measure, value in result.test.items()
    ]
    header = [
        "measure",
        "random rows",
        *(name for each in found for name in (_rows_of(each), "their baseline")),
    ]
    caption = " ".join(f"The score for {_rows_of(each)} is of {each['rows']:,} rows." for each in found)
    caption += " If the model will meet such rows, go by that score, beside its own baseline."
    return [Table("Beyond the random split", header, rows, caption=caption)] if found else []


def members(result: RunResult) -> list[Plot]:
    """Return a table of the ensemble's members."""
    rows: list[list[Cell]] = [
        [f"{member['weight']:.1%}", member["learner"], member["architecture"]]
        for member in _listed(result, "ensemble")
    ]
    return [Table("Members of the ensemble", ["weight", "learner", "what it is"], rows)] if rows else []


def constructed(result: RunResult) -> list[Plot]:
    """Return a table of the constructed columns."""
    rows: list[list[Cell]] = [[each["formula"], each["gain"]] for each in _listed(result, "features")]
    caption = "The gain is how much the loss of held-out rows rises when the column is shuffled."
    caption += f" These are the first {MOST_FEATURES} of {len(rows):,}." * (len(rows) > MOST_FEATURES)
    return [Table("Constructed columns", ["column", "gain"], rows[:MOST_FEATURES], caption=caption)] * bool(
        rows
    )


def details(result: RunResult) -> Iterator[tuple[str, str]]:
    """Yield whatever else fits a line."""
    for name, value in result.details.items():
        if name == "headline" and isinstance(value, dict) and value.get("low") is not None:
            low, high = number(value["low"]), number(value["high"])
            yield f"95% interval of test {_words(str(value['measure']))}", f"{low} to {high}"
        elif name in SHOWN_ELSEWHERE or name.endswith("_by_regime"):
            continue
        elif isinstance(value, dict) and not _is_like(value, result):
            pairs = (f"{_words(key)}: {number(n)}" for key, n in value.items() if n is not None)
            yield _words(name), ", ".join(pairs)
        elif isinstance(value, int | float | str):
            yield _words(name), number(value)


def _rivals(result: RunResult) -> dict[str, Any]:
    """The sections of a result that hold the same measures as `test`."""
    sections = {"baseline": result.baseline, **result.details}.items()
    return {NAMES.get(name, _words(name)): each for name, each in sections if _is_like(each, result)}


def _is_like(section: object, result: RunResult) -> bool:
    return isinstance(section, dict) and set(section) == set(result.test)


def _listed(result: RunResult, name: str) -> list[dict[str, Any]]:
    """A user's family may mean something else by the name."""
    if not isinstance(section := result.details.get(name), list):
        return []
    return [each for each in section if isinstance(each, dict) and KEYS[name] <= set(each)]


def _rows_of(holdout: dict[str, Any]) -> str:
    return f"{'new' if holdout['kind'] == 'entities' else 'later'} “{holdout['column']}”"


def _words(name: str) -> str:
    return name.replace("_", " ")
