"""From a formula to a fitted column, and what that costs."""

from typing import Any

import numpy as np

from evo_core.bundle import Bundle
from evo_core.features.arithmetic import Operation
from evo_core.features.effects import EffectsScore
from evo_core.features.fitted import Fitted
from evo_core.features.formulas import Arithmetic, Count, Effects, Formula, Group, Target, Text, parse
from evo_core.features.source import Sample, Source
from evo_core.features.statistics import MOST_CLASSES, Statistic
from evo_core.features.text import TextScore
from evo_core.types import Floats, Indices

_FITTED: dict[type, Any] = {
    Text: TextScore,
    Target: Statistic,
    Count: Statistic,
    Group: Statistic,
    Arithmetic: Operation,
    Effects: EffectsScore,
}


def fit(formula: Formula, source: Source, rows: Indices) -> tuple[Fitted, Floats]:
    """The column fitted on these rows, and their own values (rows, width), each made without its fold."""
    fitted, values = fit_sample(formula, source, source.sample(rows))
    if (has_weight := source.has_weight[rows]).all():
        return fitted, values
    filled = np.empty((len(rows), fitted.width), np.float32)
    filled[has_weight], filled[~has_weight] = values, fitted.on(source, rows[~has_weight])
    return fitted, filled


def fit_sample(formula: Formula, source: Source, sample: Sample) -> tuple[Fitted, Floats]:
    """`fit`, for callers who fit many formulas on one sample."""
    found: tuple[Fitted, Floats] = _FITTED[type(formula)].fit(formula, source, sample)
    return found


def load(bundle: Bundle) -> Fitted:
    """Open what `Fitted.to_bundle` stored."""
    fitted: Fitted = _FITTED[type(parse(bundle.meta["formula"]))].from_bundle(bundle)
    return fitted


def seconds(formula: Formula, source: Source, n_rows: int) -> float:
    """The nominal CPU time of `fit`. It depends on sizes alone, so it is the same on every machine."""
    if isinstance(formula, Text):
        texts = source.texts
        lengths = np.diff(texts.offsets).reshape(-1, len(texts.columns))
        length = lengths[:, texts.columns == source.indices[formula.column]].mean()
        each = 5e-6 + length * 0.5e-6 if formula.only_words else 2e-5 + length * 1.8e-6
        return float(0.02 + n_rows * each * source.width**0.7)
    if isinstance(formula, Effects):
        return 0.02 + n_rows * (len(formula.keys) + 5) * 0.5e-6 * (source.width + min(source.width, 3))
    if isinstance(formula, Arithmetic):
        return 1e-4 + n_rows * 5e-8
    return 1e-3 + n_rows * 1e-7 * (2 + min(source.width, MOST_CLASSES))
