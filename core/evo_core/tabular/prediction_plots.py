"""Plots of predictions beside the truth, for any family. Shapes are those of `metrics`.

A report is handed on, so a point stands for several rows, unless its plot says that it `shows_rows`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evo_core.data.privacy import LEAST_ROWS
from evo_core.data.texts import Texts
from evo_core.errors import number
from evo_core.plots import Axis, Cell, Chart, Heatmap, Plot, Series, Table
from evo_core.tabular.assessment import features_and_truth
from evo_core.tabular.metrics import Curve, Decision, rmse
from evo_core.tabular.model import TableModel
from evo_core.types import Floats, Indices

MOST_CLASSES = 100
LEGIBLE_CLASSES = 12  # beyond these, a table spells out the commonest mistakes
MOST_TARGETS = 8
MOST_CURVES, CURVE_POINTS = 6, 200
MOST_DOTS, MOST_GROUPS = 500, 20
Z_95 = 1.96


def prediction_plots(
    model: TableModel[Any], test: Floats, weights: Floats | None = None, texts: Texts | None = None
) -> list[Plot]:
    """Plot a model's predictions against the truth, if there are enough test rows."""
    if len(test) < LEAST_ROWS:
        return []
    features, truth = features_and_truth(model, test)
    predicted, targets = model.predict_values(features, texts), model.schema.targets
    if model.encoded.classes:
        return of_classes(predicted, truth, targets[0].categories, model.decision, weights)
    return of_values(predicted, truth, [target.name for target in targets])


def of_classes(
    probabilities: Floats,
    labels: Indices,
    classes: Sequence[str],
    decision: Decision | None = None,
    weights: Floats | None = None,
) -> list[Plot]:
    counts, decision = np.zeros((len(classes), len(classes))), decision or Decision()
    np.add.at(counts, (labels, decision.decide(probabilities)), 1)
    plots = [confusion(counts, classes), calibration(probabilities, labels, classes, decision.positive)]
    plots += ranking_curves(probabilities, labels, classes, decision, weights)
    if len(classes) > LEGIBLE_CLASSES and counts.trace() < len(labels):
        plots.append(commonest_mistakes(counts, classes))
    return plots


def ranking_curves(
    probabilities: Floats, labels: Indices, classes: Sequence[str], decision: Decision, weights: Floats | None
) -> list[Chart]:
    """ROC and precision-recall curves: of the positive class, or of the commonest, each against the rest."""
    commonest = np.argsort(-np.bincount(labels, minlength=len(classes)), kind="stable")[:MOST_CURVES]
    shown = [decision.positive] if len(classes) == 2 else sorted(commonest.tolist())
    curves = {classes[k]: Curve.of(probabilities[k], labels == k, weights) for k in shown}
    curves = {name: curve for name, curve in curves.items() if curve.is_defined}
    if not curves:
        return []
    roc, precision = [Series("", [0, 1], [0, 1], "guide")], []
    for name, curve in curves.items():
        at = _group_ends(-probabilities[classes.index(name)], CURVE_POINTS)
        alarms, recall = np.append(0, curve.false_alarm_rate[at]), np.append(0, curve.recall[at])
        roc.append(Series(f"{name}: AUC {curve.auc():.3f}", alarms, recall))
        label = f"{name}: average precision {curve.average_precision():.3f}"
        precision.append(Series(label, recall, curve.precision[np.append(at[0], at)]))
    caption = "Each class is taken against all the others."
    if len(classes) == 2:
        [curve], threshold = curves.values(), 0.5 if decision.threshold is None else decision.threshold
        caption = f"As the threshold for “{classes[decision.positive]}” falls from 1 to 0."
        precision.insert(0, Series("", [0, 1], [curve.precision[-1]] * 2, "guide"))
        if len(here := np.flatnonzero(curve.scores >= threshold)[-1:]):
            label = f"the model's threshold, {threshold:.3g}"
            roc.append(Series(label, curve.false_alarm_rate[here], curve.recall[here], "dots"))
            precision.append(Series(label, curve.recall[here], curve.precision[here], "dots"))
    elif len(shown) < len(classes):
        caption += f" These are the {len(shown)} commonest of {len(classes):,}."
    axis = {name: Axis(name, "share", (0, 1)) for name in ("false alarm rate", "recall", "precision")}
    return [
        Chart("ROC curve", axis["false alarm rate"], axis["recall"], roc, caption=caption),
        Chart("Precision and recall", axis["recall"], axis["precision"], precision, caption=caption),
    ]


def confusion(counts: Floats, classes: Sequence[str]) -> Heatmap:
    shades = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) * (2 * np.eye(len(classes)) - 1)
    kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MOST_CLASSES])
    names, cells = [classes[k] for k in kept], np.ix_(kept, kept)
    caption = (
        f"{counts.trace():,.0f} of {counts.sum():,.0f} rows are right. Darker is a larger share of the class."
    )
    if len(kept) < len(classes):
        caption += f" These are the {len(kept)} commonest of {len(classes):,} classes."
    return Heatmap(
        "Confusion", "true", "predicted", names, names, counts[cells], shades[cells], caption=caption
    )


def commonest_mistakes(counts: Floats, classes: Sequence[str]) -> Table:
    wrong = counts - np.diag(counts.diagonal())
    worst = np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:8], wrong.shape)
    rows: list[list[Cell]] = [
        [classes[true], classes[said], int(wrong[true, said])]
        for true, said in zip(*worst, strict=True)
        if wrong[true, said]
    ]
    return Table("Commonest mistakes", ["true", "predicted", "rows"], rows)


def calibration(probabilities: Floats, labels: Indices, classes: Sequence[str], positive: int = 1) -> Chart:
    if len(classes) == 2:
        subject, stated, came_true = f"“{classes[positive]}”", probabilities[positive], labels == positive
    else:
        subject, stated = "the predicted class", probabilities.max(axis=0)
        came_true = probabilities.argmax(axis=0) == labels
    sizes = np.bincount(group := _groups(stated, min(max(len(labels) // 10, 2), 10)))
    expected, observed = np.bincount(group, stated) / sizes, np.bincount(group, came_true) / sizes
    return Chart(
        "Calibration",
        Axis("stated probability", "share"),
        Axis("how often it was so", "share"),
        [
            Series("", [0, 1], [0, 1], "guide"),
            Series("", expected, observed, interval=_wilson_interval(observed, sizes)),
        ],
        caption=f"Rows grouped by the probability of {subject}, with 95% intervals. "
        "Trustworthy probabilities lie on the diagonal.",
    )


def _group_ends(values: Floats, most: int) -> Indices:
    """The last of each group, among the distinct values. Equal values stay together, and no group is tiny."""
    totals, ends = np.unique(values, return_counts=True)[1].cumsum(), list[int]()
    size, done = max(LEAST_ROWS, -(-len(values) // most)), 0
    while (end := int(totals.searchsorted(done + size))) < len(totals) and len(values) - totals[
        end
    ] >= LEAST_ROWS:
        ends.append(end)
        done = totals[end]
    return np.array([*ends, len(totals) - 1])


def _groups(values: Floats, most: int) -> Indices:
    """Each row's group, from the lowest values up."""
    return _group_ends(values, most).searchsorted(np.unique(values, return_inverse=True)[1])


def _wilson_interval(share: Floats, size: Indices) -> tuple[Floats, Floats]:
    pull = Z_95**2 / size
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)


def of_values(predicted: Floats, truth: Floats, targets: Sequence[str]) -> list[Plot]:
    plots: list[Plot] = []
    for at, name in enumerate(targets[:MOST_TARGETS]):
        note = f" These are the first {MOST_TARGETS} of {len(targets)} targets."
        plots += _residuals(predicted[at], truth[at], name, note if len(targets) > MOST_TARGETS else "")
    return plots


def _residuals(predicted: Floats, truth: Floats, name: str, note: str) -> list[Chart]:
    sizes, errors = np.bincount(group := _groups(predicted, MOST_GROUPS)), truth - predicted
    x, bias, square = (np.bincount(group, each) / sizes for each in (predicted, errors, errors**2))
    spread, ends = np.sqrt(np.maximum(square - bias**2, 0)), x[[0, -1]]
    caption = (
        f"RMSE {number(rmse(predicted, truth))} over {len(truth):,} rows. A point is the mean of rows "
        "with like predictions, and its bar their errors' standard deviation to each side."
    )

    def against_predicted(title: str, label: str, guide: Floats, y: Floats, caption: str) -> Chart:
        series = [Series("", ends, guide, "guide"), Series("", x, y, "dots", (y - spread, y + spread))]
        return Chart(f"{name}: {title}", Axis("predicted"), Axis(label), series, caption=caption)

    pattern = "A curve or a funnel is a pattern that the model has missed."
    return [
        against_predicted("true against predicted", "true", ends, x + bias, caption + note),
        against_predicted("residuals", "true − predicted", 0 * ends, bias, pattern),
        _each_row(predicted, truth, name),
    ]


def _each_row(predicted: Floats, truth: Floats, name: str) -> Chart:
    caption = ""
    if len(truth) > MOST_DOTS:  # evenly by the size of the error, so that the worst row is among them
        ranks = np.linspace(0, len(truth) - 1, MOST_DOTS).round().astype(np.intp)
        shown = np.argsort(np.abs(truth - predicted))[ranks]
        predicted, truth, caption = predicted[shown], truth[shown], f"{MOST_DOTS} rows are drawn."
    ends = [np.nanmin(predicted), np.nanmax(predicted)]
    series = [Series("", ends, ends, "guide"), Series("", predicted, truth, "dots")]
    return Chart(
        f"{name}: each row", Axis("predicted"), Axis("true"), series, caption=caption, shows_rows=True
    )
