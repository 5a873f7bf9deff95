"""A model on labelled rows that are new to it: its measures, a baseline's, and a bootstrap interval."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.splits import groups_in
from evo_core.data.texts import Texts
from evo_core.randomness import stream
from evo_core.serialisation import unpack
from evo_core.tabular.metrics import Decision, measure, measure_all, rmse
from evo_core.tabular.record import suitable_measure
from evo_core.types import Floats, Indices

if TYPE_CHECKING:
    from evo_core.tabular.dataset import Dataset
    from evo_core.tabular.model import TableModel

RESAMPLES, RESAMPLED_CELLS = (100, 500), 2_000_000  # a large table gets fewer resamples


def assess(model: TableModel[Any], dataset: Dataset[Any], test: Bundle) -> dict[str, Any]:
    """Measure a run's model and its best base estimator on the test rows.

    Returns:
        Sections of `result.json`. Without test rows or a target, `test` and `baseline` are empty.
    """
    values, weights = test.arrays["values"].astype(float), test.arrays.get("weights")
    sections: dict[str, Any] = {"rows": {}, "test": {}, "baseline": {}}
    if len(values) and model.schema.targets:
        groups = (
            groups_in(test.arrays["keys"], dataset.split)
            if dataset.split.group and "keys" in test.arrays
            else None
        )
        texts = unpack(Texts, test)
        sections |= measured(model, values, weights, groups, texts)
        best, (features, truth) = model.best(), features_and_truth(model, values)
        sections["best_network"] = measure_all(
            best.predict_values(features, texts), truth, weights, best.decision
        )
    if len(model.record.importances):
        sections["importances"] = model.importances().to_dict()
    return sections | {"rows": {"search": len(dataset), "test": len(values)}}


def features_and_truth(model: TableModel[Any], values: Floats) -> tuple[Floats, Any]:
    """Parsed rows as the model's input (rows, features), and as the truth that the metrics take."""
    features, targets = np.hsplit(values, [len(model.schema.features)])
    return features, targets[:, 0].astype(np.intp) if model.encoded.classes else targets.T


def measured(
    model: TableModel[Any],
    values: Floats,
    weights: Floats | None,
    groups: Indices | None = None,
    texts: Texts | None = None,
) -> dict[str, Any]:
    """Measure a model, and a baseline that knows only the targets of its training rows.

    Returns:
        `rows`, `test`, `baseline` and `headline`; `decision` for two classes, and
        `rmse_by_target` for several targets.
    """
    (features, truth), classes, decision = (
        features_and_truth(model, values),
        model.encoded.classes,
        model.decision,
    )
    predicted, usual = model.predict_values(features, texts), model.record.usual
    if not len(usual):
        usual = np.average(np.arange(classes)[:, None] == truth if classes else truth, 1, weights)
    test = measure_all(predicted, truth, weights, decision)
    guesses = np.tile(usual[:, None], len(values))
    sections: dict[str, Any] = {
        "rows": {"test": len(values)},
        "test": test,
        "baseline": measure_all(guesses, truth, weights, Decision(decision.positive)),
    }
    wanted = model.record.headline, suitable_measure(usual, bool(classes)), *test
    name = next(each for each in wanted if each in test)
    low, high = _bootstrap(name, predicted, truth, weights, decision, groups) or (test[name],) * 2
    sections["headline"] = {"measure": name, "value": test[name], "low": low, "high": high}
    if classes == 2:
        label = model.schema.targets[0].categories[decision.positive]
        sections["decision"] = {"positive": label, **_outcomes(predicted, truth, weights, decision)}
    if len(model.schema.targets) > 1:
        pairs = zip(model.schema.targets, predicted, truth, strict=True)
        sections["rmse_by_target"] = {target.name: rmse(ours, true, weights) for target, ours, true in pairs}
    return sections


def _bootstrap(
    name: str,
    predicted: Floats,
    truth: Any,
    weights: Floats | None,
    decision: Decision,
    groups: Indices | None,
) -> list[float]:
    """The middle 95% of a measure over resamples of the rows, or of whole groups (Efron, 1979)."""
    rng, count = stream(0, "bootstrap"), truth.shape[-1]
    distinct, owners = np.unique(np.arange(count) if groups is None else groups, return_inverse=True)
    found = []
    for _ in range(int(np.clip(RESAMPLED_CELLS // predicted.size, *RESAMPLES))):
        times = np.bincount(rng.integers(len(distinct), size=len(distinct)), minlength=len(distinct))[owners]
        drawn = np.flatnonzero(times)
        resampled = times[drawn] * (1.0 if weights is None else weights[drawn])
        found.append(measure(name, predicted[:, drawn], truth[..., drawn], resampled, decision))
    defined = [value for value in found if np.isfinite(value)]
    return list(np.quantile(defined, [0.025, 0.975]).tolist()) if defined else []


def _outcomes(
    predicted: Floats, labels: Indices, weights: Floats | None, decision: Decision
) -> dict[str, Any]:
    """The counts are of rows. The shares go by their weights, as all measures do."""
    is_said, is_true = decision.decide(predicted) == decision.positive, labels == decision.positive

    def share(right: Any, among: Any) -> float:
        counted = None if weights is None else weights[among]
        return float(np.average(right[among], weights=counted)) if among.any() else 0.0

    return {
        "threshold": decision.threshold,
        "found": int((is_said & is_true).sum()),
        "missed": int((~is_said & is_true).sum()),
        "false_alarms": int((is_said & ~is_true).sum()),
        "recall": share(is_said, is_true),
        "precision": share(is_true, is_said),
    }
