"""Plots of what a model of a table relies on."""

from typing import Any

import numpy as np

from evo_core.plots import Axis, Bars, Chart, Plot, Series
from evo_core.tabular.explanations import mean_effect
from evo_core.tabular.model import TableModel

MOST_BARS, MOST_EFFECTS, MOST_LINES = 12, 3, 6
DAYS_IN_A_YEAR = 365.2425


def explanation_plots(model: TableModel[Any]) -> list[Plot]:
    """The importances, and the effects of the first few columns."""
    rises, columns = model.record.importances, model.schema.features
    if not len(rises):
        return []
    order = np.argsort(-rises, kind="stable")[:MOST_BARS]
    loss = "log loss" if model.encoded.classes else "RMSE"
    caption = f"How much the {loss} of held-out rows rises when a column is shuffled. "
    caption += "Columns that can stand in for each other share their importance."
    if len(order) < len(columns):
        caption += f" These are the first {len(order)} of {len(columns):,}."
    names, axis = [columns[at].name for at in order], Axis(f"rise in {loss}")
    bars = Bars("Importance of each column", names, rises[order], axis, caption=caption)
    return [bars, *(_effect(model, at) for at in order[:MOST_EFFECTS].tolist() if rises[at] > 0)]


def _effect(model: TableModel[Any], at: int) -> Plot:
    column, names, classes = model.schema.features[at], model.output_names(), model.encoded.classes
    grid, means = mean_effect(model.predict_values, model.record.background, at, column)
    # Classes share a scale, so several are drawn: those that move the most. Targets do not.
    moved = np.argsort(-np.ptp(means, axis=1), kind="stable")[:MOST_LINES].tolist()
    shown = moved if classes > 2 else [model.decision.positive if classes else 0]
    title = f"Effect of {column.name}"
    caption = "What the model predicts, on average, when typical rows are given this value."
    if column.kind == "categorical":
        labels = [column.categories[int(index)] for index in grid]
        axis = Axis(names[shown[0]], "share" if classes else "number")
        return Bars(title, labels, means[shown[0]], axis, caption=caption)
    x = Axis(f"{column.name} (year)" if column.is_date else column.name)
    y = Axis("probability" if classes > 2 else names[shown[0]], "share" if classes else "number")
    grid = 1970 + grid / DAYS_IN_A_YEAR if column.is_date else grid
    lines = [Series(names[k] if classes > 2 else "", grid, means[k]) for k in sorted(shown)]
    return Chart(title, x, y, lines, caption=caption)
