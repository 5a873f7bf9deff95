"""How much training the default preset spends on a table. It counts operations and never reads a clock."""

import math

from evo_core.families.causal.dataset import Dataset
from evo_core.families.causal.design import FeatureExpansion
from evo_core.families.causal.genome import INPUT, OUTPUT, RichGenome
from evo_core.families.causal.settings import DefaultSettings

LONGEST = 4096  # steps
SECONDS_PER_GENOME = 0.14  # at 1,000 rows, on a nominal core


def adapt(settings: DefaultSettings, rows: int, has_classes: bool) -> DefaultSettings:
    """Settle what the user left open. `steps` stays open: then it is bounded by the allowance."""
    chosen = {
        "folds": 5 if rows <= 300 else 3 if rows <= 4000 else 1,
        "batch_size": min(max(2 ** round(math.log2(max(rows, 1) / 16)), 32), 256),
        "metric": "log_loss" if has_classes else "rmse",
    }
    return settings.model_copy(update={key: v for key, v in chosen.items() if getattr(settings, key) is None})


class CostModel:
    def __init__(self, problem: Dataset[DefaultSettings], design: FeatureExpansion) -> None:
        units, settings = problem.units, problem.settings
        self.replicas = settings.folds or 1
        self.batch_size = settings.batch_size or 32
        self.target_units = int(units.is_target.sum())
        self.feature_units = len(units.owners) - self.target_units
        self.indicators, self.bins = len(design.watched), len(design.binned) + len(design.tailed)
        size = max(len(problem.rows) / 1000, 0.5) * max(self.feature_units / 100, 1)
        self.allowance = SECONDS_PER_GENOME * min(size**0.5, 30)

    def seconds(self, genome: RichGenome) -> float:
        """A rough fit to measured times."""
        extras = genome.indicators * self.indicators + genome.bins * self.bins
        inputs = (INPUT in genome.roles) * (self.feature_units + extras) + (
            INPUT in genome.sides
        ) * self.target_units
        outputs = (OUTPUT in genome.roles) * self.feature_units + (OUTPUT in genome.sides) * self.target_units
        per_row = genome.hidden * (0.07 * inputs + 0.1 * outputs + 1.8) + 1.5 * inputs + 2 * outputs
        nanoseconds = self.batch_size * per_row + 2.5 * genome.hidden * (inputs + outputs)
        return genome.steps * (30_000 + self.replicas * nanoseconds) * 1e-9
