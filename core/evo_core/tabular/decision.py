"""Classes that matter unequally: their weights, the positive one, and the threshold at which it is said."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from evo_core.data.schema import Schema
from evo_core.errors import UserError, suggest
from evo_core.io.settings import Text
from evo_core.tabular.metrics import MAXIMISED, Curve, Decision, measure
from evo_core.types import Floats, Indices, Record

ThresholdMetric = Literal["f1", "mcc", "balanced_error", "error"]
AT_BEST_THRESHOLD = ("f1", "mcc")  # as `model.metric`, these choose the threshold too
YES_AND_NO = dict.fromkeys(("true", "yes"), 1.0) | dict.fromkeys(("false", "no"), 0.0)


class ThresholdGoal(Record):
    """What a threshold is to achieve. Give one of the two."""

    recall: float | None = Field(None, gt=0, le=1, description="The share of the positive rows to find.")
    cost_ratio: float | None = Field(
        None, gt=0, le=1e9, description="How many false alarms are as bad as one missed positive row."
    )

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if (self.recall is None) == (self.cost_ratio is None):
            raise ValueError("give either recall or cost_ratio")
        return self


class DecisionSettings(Record):
    """The keys of a `model` section that say how much each class matters."""

    class_weight: Literal["balanced"] | dict[Text, Annotated[float, Field(gt=0, le=1e9)]] | None = Field(
        None,
        description="Multiplies each row's weight in training and validation: a weight for each named class "
        "(others have 1), or `balanced`, which makes all classes weigh the same in total.",
    )
    positive: Text | None = Field(
        None, description="Of two classes, the one to look for. By default 1, true or yes, or else the rarer."
    )
    threshold: Annotated[float, Field(gt=0, lt=1)] | ThresholdMetric | ThresholdGoal | None = Field(
        None,
        description="The probability from which the positive class is predicted, or what to choose it for on "
        "out-of-fold predictions: a measure, `{recall: 0.9}` or `{cost_ratio: 5}`. By default the likelier "
        "class is predicted, unless `metric` is f1 or mcc.",
    )

    def check_classes(self, schema: Schema) -> None:
        """Raise a UserError unless these settings suit the table's target."""
        classes = schema.targets[0].categories if schema.task == "classification" else ()
        if self.class_weight is not None and not classes:
            raise UserError(f"model.class_weight needs classes, and the task is {schema.task}.")
        for name in ("positive", "threshold"):
            if getattr(self, name) is not None and len(classes) != 2:
                found = f"the target has {len(classes)}" if classes else f"the task is {schema.task}"
                raise UserError(f"model.{name} needs two classes, and {found}.")
        if classes:
            self.class_weights(classes, np.ones(len(classes)))
            positive_class(classes, np.ones(len(classes)), self.positive)

    def class_weights(self, classes: Sequence[str], totals: Floats) -> Floats:
        """Each class's weight, (classes,)."""
        if self.class_weight == "balanced":
            return np.asarray(totals.mean() / np.where(totals > 0, totals, 1))
        weights = np.ones(len(classes))
        for label, weight in (self.class_weight or {}).items():
            weights[class_index(label, classes, "model.class_weight")] = weight
        return weights


def class_index(label: str, classes: Sequence[str], asked_by: str) -> int:
    """The position of a class. YAML and Python respell labels, so `True` finds `yes`, and `1.0` finds `1`."""
    if label in classes:
        return classes.index(label)
    alike = [at for at, each in enumerate(classes) if _meaning(each) == _meaning(label)]
    if len(alike) != 1:
        raise UserError(f"{asked_by} names {label!r}, which is no class. {suggest(label, classes)}")
    return alike[0]


def _meaning(label: str) -> float | str:
    with suppress(ValueError):
        return float(label)
    return YES_AND_NO.get(label.casefold(), label.casefold())


def positive_class(classes: Sequence[str], totals: Floats, asked: str | None) -> int:
    """Which of two classes is looked for.

    Example:
        >>> positive_class(["ill", "well"], np.array([12, 88]), None)
        0
    """
    if asked is not None:
        return class_index(asked, classes, "model.positive")
    meanings = [_meaning(label) for label in classes]
    if set(meanings) in ({0, 1}, {-1, 1}):
        return meanings.index(1)
    return int(len(classes) != 2 or totals[1] <= totals[0])


def choose_threshold(
    goal: float | str | ThresholdGoal, scores: Floats, is_positive: np.ndarray, weights: Floats | None
) -> float | None:
    """The threshold that serves a goal best, or None if the rows are all of one class."""
    if isinstance(goal, float):
        return goal
    if not (curve := Curve.of(scores.astype(float), is_positive, weights)).is_defined:
        return None
    # Midway between neighbouring scores. The first threshold lets no row through, and the last all.
    thresholds = np.append((np.append(1, curve.scores[:-1]) + curve.scores) / 2, 0)
    found, alarms = np.append(0, curve.found), np.append(0, curve.false_alarms)
    missed, cleared = found[-1] - found, alarms[-1] - alarms
    if isinstance(goal, ThresholdGoal) and goal.recall:
        # A new positive row outscores the k-th best of n with a chance of k / (n + 1), not k / n.
        wanted = min(1, goal.recall * (1 + 1 / is_positive.sum())) * found[-1]
        return float(thresholds[(found >= wanted * (1 - 1e-12)).argmax()])
    if isinstance(goal, ThresholdGoal):
        gains = -(goal.cost_ratio or 1) * missed - alarms
    elif goal == "f1":
        gains = found / (2 * found + missed + alarms)
    elif goal == "mcc":
        sizes = (found + alarms) * (missed + cleared)
        gains = (found * cleared - missed * alarms) / np.sqrt(np.where(sizes > 0, sizes, 1))
    else:
        gains = -missed * (alarms[-1] / found[-1] if goal == "balanced_error" else 1) - alarms
    return float(thresholds[gains.argmax()])


def loss(
    metric: str, predicted: Floats, truth: Floats | Indices, weights: Floats | None, positive: int
) -> float:
    """A metric as a fitness, of which less is better: 1 minus one that is maximised."""
    threshold = None
    if metric in AT_BEST_THRESHOLD and len(predicted) == 2:
        predicted = predicted.astype(float)
        threshold = choose_threshold(metric, predicted[positive], truth == positive, weights)
    value = measure(metric, predicted, truth, weights, Decision(positive, threshold))
    return value if metric not in MAXIMISED else 1.0 if np.isnan(value) else 1 - value
