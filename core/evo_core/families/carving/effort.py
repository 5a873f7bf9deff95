"""How much training a data set gets by default. It counts operations and never reads a clock."""

from itertools import pairwise

from evo_core.families.carving.carve import MOST_ROWS
from evo_core.families.carving.dataset import Dataset
from evo_core.families.carving.genome import Genome
from evo_core.families.carving.settings import CarvingSettings
from evo_core.families.carving.solvers import LOGISTIC_STEPS

STEPS, PRETRAINING_STEPS = (128, 4096), (64, 512)
SECONDS_PER_GENOME = 0.5  # at 1,000 rows of 100 inputs, on a nominal core
# Seconds on that core for a multiply-add in a matrix product, a pass over a number, and a layer's calls.
PRODUCT, PASS, CALLS = 3.3e-11, 1.5e-10, 2e-5


def batch_size_for(rows: int) -> int:
    return 32 if rows <= 500 else 64 if rows <= 2000 else 128


def adapt(settings: CarvingSettings, rows: int, has_classes: bool) -> CarvingSettings:
    """Settle what the user left open. The steps stay open: then they are bounded by the allowance."""
    chosen = {
        "folds": 5 if rows <= 300 else 3 if rows <= 2000 else 1,
        "batch_size": batch_size_for(rows),
        "metric": "log_loss" if has_classes else "rmse",
    }
    return settings.model_copy(update={key: v for key, v in chosen.items() if getattr(settings, key) is None})


class CostModel:
    def __init__(self, problem: Dataset) -> None:
        self._settings, self._inputs, self._outputs = (
            problem.settings,
            problem.inputs.count,
            problem.inputs.outputs,
        )
        self._rows, self._folds = len(problem.rows), problem.settings.folds or 1
        size = max(self._rows / 1000, 1) * max(self._inputs / 100, 1)
        self._allowance = SECONDS_PER_GENOME * min(size**0.5, 30)

    def parameters(self, genome: Genome) -> int:
        """With those of the projection. A growing network counts as if it reached its caps."""
        layers = sum((inputs + 1) * units for inputs, units in self._shapes(genome))
        return layers + genome.components * self._inputs

    def seconds(self, genome: Genome) -> float:
        """A rough fit to measured times."""
        size, shapes = self._settings.batch_size or 1, self._shapes(genome)
        steps = [CALLS + (3 * size * PRODUCT + 10 * PASS) * i * u + 12 * size * u * PASS for i, u in shapes]
        shifting = bool(genome.shift) * size * self._inputs * (8 * PASS + genome.components * PRODUCT)
        total = (sum(steps) + shifting) * genome.steps * (1.3 if genome.growth else 1)
        if genome.pretraining != "none":
            total += 2.5 * sum(steps[:-1]) * genome.pretraining_steps
        if genome.start in ("ridge", "logistic"):
            passes = 2 * LOGISTIC_STEPS if genome.start == "logistic" else 3
            each = sum(units * (inputs * PRODUCT + 20 * PASS) for inputs, units in shapes[:-1])
            total += passes * min(self._rows, MOST_ROWS) * each
        return total * self._folds

    def affordable(self, genome: Genome) -> Genome:
        """With the steps that the settings leave open halved until the allowance covers them."""
        lowest = {"steps": STEPS[0], "pretraining_steps": PRETRAINING_STEPS[0]}
        open_genes = [name for name in lowest if getattr(self._settings, name) is None]
        while self.seconds(genome) > self._allowance:
            halved = {name: max(lowest[name], getattr(genome, name) // 2) for name in open_genes}
            if (shorter := genome.model_copy(update=halved)) == genome:
                break
            genome = shorter
        return genome

    def _shapes(self, genome: Genome) -> list[tuple[int, int]]:
        return list(pairwise([genome.components or self._inputs, *genome.widths, self._outputs]))
