"""The range of a deep network's genes, where its search starts, and what it costs."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from evo_core.bundle import Bundle
from evo_core.learners.genes import SMALL_TABLE, Ladder, Length, most_steps, preparation_seconds, two_digits
from evo_core.learners.interface import Course, Learner, Shape
from evo_core.learners.layout import MOST_LEVELS, Layout
from evo_core.learners.network.embedding import MOST_ONE_HOT
from evo_core.learners.network.genes import DeepGenes, DeepSettings
from evo_core.learners.network.predictor import DeepNetwork
from evo_core.learners.network.training import CANDIDATES, train_network
from evo_core.learners.rows import TrainingSet
from evo_core.nn.optimiser import LONGEST_SIDE
from evo_core.space.kinds import Pick, Scale
from evo_core.types import Indices

MOST_INPUT_UNITS = 400
MOST_NEIGHBOUR_ROWS = 30_000
LEAST_STEPS = 150  # a network that cannot afford so many is made narrower

# Starts that did well on many tables and make different mistakes.
USUAL: dict[str, Any] = {
    "layers": [128, 128],
    "dropout": 0.0,
    "embedding": "piecewise",
    "resolution": 16,
    "category_width": 8,
    "input_scales": True,
    "neighbours": True,
    "optimiser": "soap",
    "learning_rate": 0.03,
    "weight_decay": 6,
    "cell_dropout": 0.0,
    "reconstruction": 0.0,
    "batch_size": 256,
    "epochs": 300,
}
PLAIN = USUAL | {"embedding": "none", "layers": [128, 128, 128]}
CAUTIOUS = USUAL | {
    "layers": [64, 64],
    "dropout": 0.15,
    "resolution": 6,
    "neighbours": False,
    "optimiser": "adam",
    "learning_rate": 0.01,
    "weight_decay": 10,
    "cell_dropout": 0.05,
    "batch_size": 128,
    "epochs": 32,
}
WAVY = USUAL | {"embedding": "periodic", "resolution": 6, "layers": [96, 96], "epochs": 60}
# For noisy targets, which a longer training would learn by heart. Constructed columns stand for the IDs.
BRIEF = USUAL | {"category_width": 0, "neighbours": False, "epochs": 4}
BRIEF_AND_PLAIN = BRIEF | {"embedding": "none"}
SELF_TAUGHT = USUAL | {"cell_dropout": 0.3, "reconstruction": 1.0, "resolution": 6}


class NetworkLearner(Learner[DeepGenes]):
    genes, settings_type, resumes, has_roles = DeepGenes, DeepSettings, True, True
    settings: DeepSettings

    def ranges(self) -> Mapping[str, Any]:
        problem, settings = self.problem, self.settings
        has_heads = settings.neighbours and problem.rows <= MOST_NEIGHBOUR_ROWS
        return {
            "layers.length": settings.layers,
            "layers.*.width": Ladder(*settings.width, "whole"),
            "layers.*.activation": settings.activation or {"relu": 4, "silu": 1, "squareplus": 1},
            "layers.*.dropout": (
                Pick(settings.dropout) if settings.dropout else Pick((0.0, 0.05, 0.15, 0.3), (4, 1, 1, 1))
            ),
            "layers.*.skip": {False: 2, True: 1},
            "embedding": settings.embedding,
            "resolution": Ladder(3, 48, "whole"),
            "category_width": Pick((8, 0, 2, 4, 16), (1, 3, 1, 1, 1))
            if _listed(problem.layout.levels)
            else 2,
            "input_scales": (True, False),
            "neighbours": {True: 2, False: 1} if has_heads else False,
            "optimiser": {"soap": 3, "adam": 1},
            "learning_rate": Ladder(*settings.learning_rate or (0.0039, 0.062)),
            "weight_decay": Ladder(*settings.weight_decay or (1, 48)),
            "cell_dropout": Pick((0.0, 0.05, 0.15, 0.3), (4, 2, 1, 1)),
            "reconstruction": Pick((0.0, 0.3, 1.0)) if problem.has_unlabelled else 0.0,
            "batch_size": settings.batch_size or Scale(64, 512, "doubling"),
            "epochs": Scale(*settings.epochs) if settings.epochs else Length(2, 1000),
        }

    def starts(self) -> Sequence[Mapping[str, Any]]:
        is_small = self.problem.rows <= SMALL_TABLE
        starts = [CAUTIOUS, PLAIN] if is_small else [USUAL, PLAIN, BRIEF, CAUTIOUS, WAVY, BRIEF_AND_PLAIN]
        if self.problem.has_unlabelled:
            starts.insert(1, SELF_TAUGHT)
        return [self.wishes(start) for start in starts]

    def wishes(self, start: Mapping[str, Any]) -> dict[str, Any]:
        """Return a start such as `USUAL` as genes by their paths."""
        widths = start["layers"]
        layer = {
            "width": round(widths[0] * max(1, self.problem.effort) ** 0.2),
            "skip": start.get("skip", len(widths) > 2),
            "activation": start.get("activation", "relu"),
            "dropout": start["dropout"],
        }
        layers = {
            f"layers.{at}.{name}": layer[name] for at in range(self.settings.layers[1]) for name in layer
        }
        others = {name: value for name, value in start.items() if name not in ("layers", *layer)}
        return {"layers.length": len(widths), **layers, **others}

    def share(self) -> float:
        return 4

    def is_length_open(self) -> bool:
        return not self.settings.epochs

    def affordable(self, genes: DeepGenes, shape: Shape, seconds: float) -> DeepGenes:
        genes, widths = self._tidy(genes, shape), Ladder(*self.settings.width, "whole")
        if self.settings.epochs:
            return genes
        wanted = min(LEAST_STEPS * max(1, seconds) ** 0.7 * max(1, 256 / genes.batch_size) ** 0.5, 4000)
        while (
            most := most_steps(seconds, _fixed_seconds(genes, shape), _step_seconds(genes, shape))
        ) < wanted:
            if (widest := max(layer.width for layer in genes.layers)) <= widths.low:
                break
            limit = widths.nearest(widest / 2**0.5)
            layers = [layer.model_copy(update={"width": min(layer.width, limit)}) for layer in genes.layers]
            genes = genes.model_copy(update={"layers": tuple(layers)})
        epochs = two_digits(max(most, 20) * genes.batch_size / shape.rows)
        return genes.model_copy(update={"epochs": min(genes.epochs, epochs)})

    def _tidy(self, genes: DeepGenes, shape: Shape) -> DeepGenes:
        """With idle genes reset, so that twins are one genome, and with sizes that suit the table."""
        most = MOST_INPUT_UNITS // max(1, _numbers(shape.levels)) - 2
        embedding = genes.embedding if most >= 2 or "none" not in self.settings.embedding else "none"
        first, *others = genes.layers
        changes = {
            "layers": (first.model_copy(update={"skip": False}), *others),
            "embedding": embedding,
            "resolution": 3 if embedding == "none" else max(2, min(genes.resolution, most)),
            "neighbours": genes.neighbours and not shape.infers,
            "reconstruction": genes.reconstruction * (not shape.infers and genes.cell_dropout > 0),
            "batch_size": self.settings.batch_size or min(genes.batch_size, max(16, shape.rows // 64 * 8)),
        }
        return genes.model_copy(update=changes)

    def seconds(self, genes: DeepGenes, shape: Shape) -> float:
        return _fixed_seconds(genes, shape) + _steps(genes, shape.rows) * _step_seconds(genes, shape)

    def prediction_seconds(self, genes: DeepGenes, shape: Shape) -> float:
        tries = (self.problem.layout.table.classes or CANDIDATES) if shape.infers else 1
        matrices = _matrices(genes, shape)
        return (7 * matrices[0][0] + tries * sum(0.07 * a * b + 4 * b for a, b in matrices)) * 1e-9

    def neighbour_layers(self, genes: DeepGenes) -> Sequence[int]:
        return sorted({0, 1, len(genes.layers)}) if genes.neighbours else ()

    def fit(self, genes: DeepGenes, data: TrainingSet, course: Course, rng: Generator) -> DeepNetwork:
        return train_network(genes, data, course.steps(_steps(genes, len(data))), course, rng)

    @classmethod
    def load(cls, bundle: Bundle, layout: Layout) -> DeepNetwork:
        return DeepNetwork.from_bundle(bundle)

    @classmethod
    def words(cls, genes: DeepGenes) -> str:
        words = f"a network of {' + '.join(str(layer.width) for layer in genes.layers)} units"
        return words + f" on {genes.embedding} embeddings" * (genes.embedding != "none")


def _steps(genes: DeepGenes, rows: int) -> int:
    return math.ceil(genes.epochs * rows / genes.batch_size)


def _fixed_seconds(genes: DeepGenes, shape: Shape) -> float:
    return preparation_seconds(shape.rows, len(shape.levels)) + genes.neighbours * (0.03 + 2e-5 * shape.rows)


def _step_seconds(genes: DeepGenes, shape: Shape) -> float:
    """A fit to measured times."""
    matrices, listed = _matrices(genes, shape), _listed(shape.levels) * bool(genes.category_width)
    weights, units = sum(a * b for a, b in matrices), sum(b for _, b in matrices)
    smooth = sum(layer.width for layer in genes.layers if layer.activation != "relu")
    each_row = 0.09 * weights + 2.2 * units + 2.2 * smooth + 1.2 * matrices[0][0] + 40 * len(listed)
    stored = weights + sum(listed) * genes.category_width
    nanoseconds = 60_000 + 25_000 * len(matrices) + genes.batch_size * each_row + 3 * stored
    if genes.optimiser == "soap":
        sides = [(side, a * b) for a, b in matrices for side in (a, b) if side <= LONGEST_SIDE]
        nanoseconds += sum(8000 + 0.075 * side * size + 2.2 * side**2 for side, size in sides)
    return nanoseconds * 1e-9


def _matrices(genes: DeepGenes, shape: Shape) -> list[tuple[int, int]]:
    levels, numbers = shape.levels, _numbers(shape.levels)
    plain = numbers + int(np.where(levels > 2, levels, levels > 0)[levels <= MOST_ONE_HOT].sum())
    extra = (
        numbers * genes.resolution * (genes.embedding != "none") + len(_listed(levels)) * genes.category_width
    )
    last = shape.outputs + round(
        plain * (shape.output_share + shape.input_share * bool(genes.reconstruction))
    )
    first = 1 + round(shape.input_share * (plain + extra))
    return list(pairwise([first, *(layer.width for layer in genes.layers), last]))


def _numbers(levels: Indices) -> int:
    return int((levels == 0).sum())


def _listed(levels: Indices) -> list[int]:
    """The sizes of the features that get a learned embedding."""
    return list(levels[(levels > MOST_ONE_HOT) & (levels <= MOST_LEVELS)].tolist())
