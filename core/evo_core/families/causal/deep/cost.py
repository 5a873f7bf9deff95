"""How the effort is spent. Cost is counted from operations, in seconds of a nominal core, and never timed."""

import math
from itertools import pairwise

import numpy as np

from evo_core.data.splits import Fold
from evo_core.families.causal.deep.dataset import DeepDataset
from evo_core.families.causal.deep.features import MOST_ONE_HOT
from evo_core.families.causal.deep.genome import Architecture, DeepNetwork, ShallowNetwork, StepLayer
from evo_core.families.causal.deep.settings import REDUCTION, WIDE_EFFORT, search_plan
from evo_core.families.causal.deep.training import CANDIDATES
from evo_core.families.causal.roles import INPUT, OUTPUT
from evo_core.families.causal.shallow.settings import default_batch_size
from evo_core.nn.neighbours import DIMENSIONS
from evo_core.nn.optimiser import LONGEST_SIDE

FINAL_SHARE = 0.25  # of effort 1, for the final fit; less of a greater effort, since the model grows slowly
INITIAL_GENOMES = 8
VALIDATION_ROWS, MOST_VALIDATION_ROWS = 2400, 20_000  # wanted at effort 1; in a fold
PREDICTION_MICROSECONDS = 40
LEAST_TREES = 60  # rather than have fewer, step units learn from a sample of the rows


def run_seconds(rows: int, features: int) -> float:
    """The work of effort 1: 10 s at 1,000 rows of 20 features, 72 s at 10,000, and slowly more from there."""
    size = max(750, rows, min(rows * (features / 20) ** 0.6, 10_000)) / 1000
    return float(10 * min(size, 10) ** 0.86 * max(size / 10, 1) ** 0.4 * max(features / 100, 1) ** 0.5)


class Costs:
    """The folds, what a trial and the final model may cost, and what a genome does cost."""

    def __init__(self, dataset: DeepDataset) -> None:
        self.dataset, effort, levels = dataset, dataset.effort, dataset.features.levels
        self.folds = _folds(dataset)
        self.train_rows = round(np.mean([len(fold.train) for fold in self.folds]))
        total, plan = effort * run_seconds(len(dataset.rows), len(levels)), search_plan(effort)
        raced = plan["rungs"] / REDUCTION ** (plan["rungs"] - 1)  # a candidate's share of a full trial
        initial = min(INITIAL_GENOMES, plan["population"])
        trials = initial + raced * (plan["population"] * plan["generations"] - initial)
        self.final_allowance = total * FINAL_SHARE / max(effort, 1) ** 0.2
        self.allowance: float = (total - self.final_allowance) / trials / len(self.folds)  # for one training
        usual = PREDICTION_MICROSECONDS * max(effort, 1) ** 0.5
        self.prediction_allowance = 1e-6 * (dataset.settings.prediction_cost or usual)
        self.shallow_batch = dataset.settings.batch_size or default_batch_size(len(dataset.rows))

        self.numbers, self.listed = int((levels == 0).sum()), int((levels > MOST_ONE_HOT).sum())
        self._one_hots = int(np.where(levels > 2, levels, levels > 0)[levels <= MOST_ONE_HOT].sum())
        self._outputs = dataset.encoded.outputs
        self._tree_outputs = 1 if dataset.encoded.classes == 2 else self._outputs

    def steps(self, genome: Architecture, rows: int) -> int:
        """Steps or trees, on so many rows."""
        match body := genome.body:
            case DeepNetwork():
                return math.ceil(body.epochs * rows / body.batch_size)
            case StepLayer():
                return body.trees
        return body.steps

    def rows(self, genome: Architecture, available: int) -> int:
        """How many rows a training uses."""
        if not isinstance(genome.body, StepLayer):
            return available
        excess = LEAST_TREES * self.step_seconds(genome, self.train_rows) / self.allowance
        return available if excess <= 1 else min(available, max(10_000, int(available / excess)))

    def seconds(self, genome: Architecture, available: int) -> float:
        """Of one training."""
        rows = self.rows(genome, available)
        return self.fixed_seconds(genome, rows) + self.steps(genome, rows) * self.step_seconds(genome, rows)

    def fixed_seconds(self, genome: Architecture, rows: int) -> float:
        has_head = isinstance(genome.body, DeepNetwork) and genome.body.neighbours
        features = len(self.dataset.features.levels)
        return 0.005 + features * (3e-4 + 6e-8 * rows) + has_head * (0.03 + 2e-5 * rows)

    def step_seconds(self, genome: Architecture, rows: int) -> float:
        """A fit to measured times, as are the other formulas here."""
        match body := genome.body:
            case DeepNetwork():
                shapes = self._shapes(genome, body)
                weights, units = sum(a * b for a, b in shapes), sum(b for _, b in shapes)
                smooth = sum(layer.width for layer in body.layers if layer.activation != "relu")
                each_row = 0.09 * weights + 2.2 * units + 2.2 * smooth + 1.2 * shapes[0][0] + 40 * self.listed
                nanoseconds = 60_000 + 25_000 * len(shapes) + body.batch_size * each_row + 3 * weights
                if body.optimiser == "soap":
                    sides = [(side, a * b) for a, b in shapes for side in (a, b) if side <= LONGEST_SIDE]
                    nanoseconds += sum(8000 + 0.075 * side * size + 2.2 * side**2 for side, size in sides)
            case StepLayer():
                inputs = max(1, body.input_share * len(self.dataset.features.levels))
                counted = inputs * body.row_share * (4 + 1.2 * body.depth)
                each_row = 15 + 20 * self._tree_outputs + (5 if body.symmetric else 9) * body.depth + counted
                nanoseconds = (
                    80_000 * (1 + body.depth) + rows * each_row + 9 * 2**body.depth * inputs * body.cuts
                )
            case ShallowNetwork():
                inputs, outputs = self._shallow_units(genome, body)
                each_row = body.hidden * (0.09 * inputs + 0.12 * outputs + 2.2) + 2 * inputs + 2.5 * outputs
                nanoseconds = 25_000 + self.shallow_batch * each_row + 3 * body.hidden * (inputs + outputs)
        return nanoseconds * 1e-9

    def prediction_seconds(self, genome: Architecture, stage: float) -> float:
        """For one body and one row."""
        tries = (self.dataset.encoded.classes or CANDIDATES) if INPUT in genome.sides else 1
        match body := genome.body:
            case DeepNetwork():
                shapes = self._shapes(genome, body)
                nanoseconds = 7 * shapes[0][0] + tries * sum(0.07 * a * b + 4 * b for a, b in shapes)
            case StepLayer():
                each_tree = 1.2 + 1.3 * self._tree_outputs + 0.3 * body.depth + 0.025 * 2**body.depth
                nanoseconds = 40 * len(self.dataset.features.levels) + stage * body.trees * each_tree
            case ShallowNetwork():
                inputs, outputs = self._shallow_units(genome, body)
                nanoseconds = 7 * inputs + tries * (
                    body.hidden * (0.1 * (inputs + outputs) + 5) + 25 * outputs
                )
        return nanoseconds * 1e-9

    def neighbour_seconds(self) -> float:
        """For one row."""
        return 5e-6 + len(self.dataset.rows) * (0.03 * DIMENSIONS + 0.25) * 1e-9

    def _shapes(self, genome: Architecture, body: DeepNetwork) -> list[tuple[int, int]]:
        inputs, outputs = (genome.roles.count(role) / len(genome.roles) for role in (INPUT, OUTPUT))
        plain = self.numbers + self._one_hots
        extra = (
            self.numbers * body.resolution * (body.embedding != "none") + self.listed * body.category_width
        )
        last = self._outputs + round(plain * (outputs + inputs * bool(body.reconstruction)))
        return list(
            pairwise([1 + round(inputs * (plain + extra)), *(layer.width for layer in body.layers), last])
        )

    def _shallow_units(self, genome: Architecture, body: ShallowNetwork) -> tuple[int, int]:
        features = self.dataset.encoded.targets.start
        inputs = (INPUT in genome.roles) * (features + 8 * self.numbers * body.bins)
        return inputs + 1, (OUTPUT in genome.roles) * features + self._outputs


def _folds(dataset: DeepDataset) -> list[Fold]:
    """Full cross-validation of a small table, and as many fifths of a large one as the effort calls for."""
    rows, effort = len(dataset.rows), dataset.effort
    fifths = round(5 * VALIDATION_ROWS * effort**0.35 / rows)
    if dataset.settings.folds:
        folds = dataset.folds(dataset.settings.folds)
    elif fifths < 3 and effort < WIDE_EFFORT:
        folds = dataset.folds(5)[-2:] if fifths == 2 else dataset.folds(1)
    else:
        folds = dataset.folds(5 if effort >= 3 or rows <= 600 * effort else 3)
    return [
        Fold(fold.train, fold.validation[:: -(-len(fold.validation) // MOST_VALIDATION_ROWS)])
        for fold in folds
    ]
