"""Scores, each with what it takes to compare it: its direction, its class and its rows."""

import io
from contextlib import suppress
from hashlib import sha256
from typing import Any

import pandas as pd

from evo.running.folder import TEST, RunFolder
from evo.running.manifest import Manifest
from evo.search.result import RunResult
from evo.service.folders import ServedFolder, finite
from evo.service.schemas import Holdout, Measure, Score
from evo.sweep.folder import RESULTS, SweepFolder, split_fingerprint
from evo.sweep.results import HOLDOUTS, KEYS, measures_of
from evo_core.errors import UserError
from evo_core.families.registry import BUILT_IN, find_family
from evo_core.tabular.metrics import MEASURES, find_measure

_fingerprints: dict[str, str | None] = {}  # by the checksum of a run's test data


def is_maximised(family: str, name: str) -> bool | None:
    """None if only a family that is not registered here could tell."""
    if family in BUILT_IN or name in MEASURES:
        return find_measure(name).is_maximised
    with suppress(UserError):
        return name in find_family(family).maximised
    return None


def measures(family: str, test: dict[str, float], baseline: dict[str, float]) -> list[Measure]:
    return [
        Measure(
            name=name,
            test=value,
            baseline=finite(baseline).get(name),
            is_maximised=is_maximised(family, name),
        )
        for name, value in finite(test).items()
    ]


def positive_of(result: RunResult) -> str | None:
    """Of two classes, the one that is looked for."""
    return str(found["positive"]) if "positive" in (found := _section(result, "decision")) else None


def run_score(family: str, result: RunResult, wanted: str | None = None) -> Score | None:
    test, headline = finite(result.test), _section(result, "headline")
    if not test:
        return None
    measure = next(name for name in (wanted, headline.get("measure"), *test) if name in test)
    has_ends = measure == headline.get("measure")
    ends = {end: headline[end] for end in ("low", "high") if has_ends and headline.get(end) is not None}
    return Score(
        measure=measure,
        value=test[measure],
        is_maximised=is_maximised(family, measure),
        positive=positive_of(result) if find_measure(measure).is_of_positive else None,
        holdouts=_holdouts(result),
        **finite(ends),
    )


def sweep_score(folder: ServedFolder, family: str) -> Score | None:
    """The best method's mean, over the problems that every method has finished."""
    if (content := folder.store.read(RESULTS)) is None:
        return None
    table = pd.read_csv(io.BytesIO(content), converters={"dataset": str, "method": str})
    names = [name for name in measures_of(table) if table[name].notna().any()]
    wanted = SweepFolder(folder.store).config().compared
    if (measure := wanted if wanted in names else next(iter(names), None)) is None:
        return None
    index = [key for key in KEYS if key != "method"]
    if "split" in table and table.groupby(index)["split"].nunique().max() > 1:
        return None  # the methods were tested on different rows
    means = table.pivot_table(measure, index, "method", sort=False).dropna().mean().dropna()
    if means.empty or (is_more := is_maximised(family, measure)) is None:
        return None
    method = str(means.idxmax() if is_more else means.idxmin())
    own = table[table["method"] == method]
    harder = {kind: own[name].mean() for kind in HOLDOUTS if (name := f"{kind}.{measure}") in own}
    holdouts = [Holdout(kind=kind, test={measure: mean}) for kind, mean in finite(harder).items()]
    return Score(measure=measure, value=means[method], is_maximised=is_more, holdouts=holdouts, method=method)


def test_rows(folder: ServedFolder, manifest: Manifest) -> str | None:
    """Equal for runs that are tested on the same rows and truths, whichever columns they use."""
    if (checksum := manifest.checksums[TEST]) not in _fingerprints:
        with suppress(UserError):  # the run has lost its data
            test, settings = RunFolder(folder.store).data(TEST, manifest), manifest.settings
            family, is_blanked = str(settings["family"]), bool(settings.get("data.blank"))
            _fingerprints[checksum] = split_fingerprint(test, family, is_blanked)
    return _fingerprints.get(checksum)


def league(folder: ServedFolder, manifest: Manifest, score: Score) -> str | None:
    """Equal for runs whose leading scores compare."""
    if (rows := test_rows(folder, manifest)) is None:
        return None
    terms = rows, score.measure, score.positive, manifest.settings.get("data.weight")
    return sha256(repr(terms).encode()).hexdigest()[:12]


def _holdouts(result: RunResult) -> list[Holdout]:
    given: Any = result.details.get("holdouts")
    with suppress(TypeError, KeyError, ValueError):  # a user's family may hold anything under this name
        return [
            Holdout(kind=each["kind"], column=each["column"], rows=each["rows"], test=finite(each["test"]))
            for each in given or []
        ]
    return []


def _section(result: RunResult, name: str) -> dict[str, Any]:
    return found if isinstance(found := result.details.get(name), dict) else {}
