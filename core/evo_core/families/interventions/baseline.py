"""The model to beat: each measurement's frequencies, whatever the others and the actions are."""

import numpy as np

from evo_core.families.interventions.rows import Levels, Rows
from evo_core.families.interventions.units import one_hot
from evo_core.types import Floats


def baseline_log_prob(learned: Rows, asked: Rows, levels: Levels) -> Floats:
    """One imaginary row is spread over each variable's levels."""
    counts = one_hot(learned.x, levels).sum(axis=0) + 1 / np.repeat(levels, levels)
    return np.asarray(one_hot(asked.x, levels) @ np.log(counts / (len(learned) + 1)))
