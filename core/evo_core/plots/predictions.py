"""Plots of predictions beside the truth, for any family. Shapes are those of `evaluation.metrics`."""

from collections.abc import Sequence

import numpy as np

from evo_core.evaluation.metrics import rmse
from evo_core.plots import Axis, Cell, Chart, Heatmap, Plot, Series, Table
from evo_core.types import Floats, Indices

MOST_CLASSES = 100
LEGIBLE_CLASSES = 12  # beyond these, a table spells out the commonest mistakes
MOST_TARGETS = 8
MOST_DOTS = 500
Z_95 = 1.96


def of_classes(probabilities: Floats, labels: Indices, classes: Sequence[str]) -> list[Plot]:
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (labels, probabilities.argmax(axis=0)), 1)
    plots = [confusion(counts, classes), calibration(probabilities, labels, classes)]
    if len(classes) > LEGIBLE_CLASSES and counts.trace() < len(labels):
        plots.append(commonest_mistakes(counts, classes))
    return plots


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


def calibration(probabilities: Floats, labels: Indices, classes: Sequence[str]) -> Chart:
    if len(classes) == 2:
        subject, stated, came_true = f"“{classes[1]}”", probabilities[1], labels == 1
    else:
        subject, stated = "the predicted class", probabilities.max(axis=0)
        came_true = probabilities.argmax(axis=0) == labels
    # Equal probabilities stay in one group: splitting them would follow the order of the rows.
    cuts = np.quantile(stated, np.linspace(0, 1, min(max(len(labels) // 10, 2), 10) + 1)[1:-1])
    _, group, sizes = np.unique(np.searchsorted(cuts, stated), return_inverse=True, return_counts=True)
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
    caption = f"RMSE {rmse(predicted, truth):.4g} over {len(truth):,} rows."
    if len(truth) > MOST_DOTS:  # evenly by the size of the error, so that the worst row is among them
        ranks = np.linspace(0, len(truth) - 1, MOST_DOTS).round().astype(np.intp)
        shown = np.argsort(np.abs(truth - predicted))[ranks]
        predicted, truth, caption = predicted[shown], truth[shown], f"{caption} {MOST_DOTS} are drawn."
    ends = [np.nanmin(predicted), np.nanmax(predicted)]
    return [
        Chart(
            f"{name}: true against predicted",
            Axis("predicted"),
            Axis("true"),
            [Series("", ends, ends, "guide"), Series("", predicted, truth, "dots")],
            caption=caption + note,
        ),
        Chart(
            f"{name}: residuals",
            Axis("predicted"),
            Axis("true − predicted"),
            [Series("", ends, [0, 0], "guide"), Series("", predicted, truth - predicted, "dots")],
            caption="A curve or a funnel is a pattern that the model has missed.",
        ),
    ]
