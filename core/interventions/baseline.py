"""The model to beat: each measurement's frequencies, whatever the others and the actions are."""

import numpy as np

from core.interventions.rows import Levels, Rows
from core.interventions.units import one_hot
from core.types import Floats


def baseline_log_prob(learned: Rows, asked: Rows, levels: Levels) -> Floats:
    """One imaginary row is spread over each variable's levels."""
    counts = one_hot(learned.x, levels).sum(axis=0) + 1 / np.repeat(levels, levels)
    return np.asarray(one_hot(asked.x, levels) @ np.log(counts / (len(learned) + 1)))
