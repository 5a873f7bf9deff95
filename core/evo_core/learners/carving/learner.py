"""The range of a carved network's genes, where its search starts, what it costs, and its training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from evo_core.batches import column_means
from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import with_indicators
from evo_core.data.splits import hold_out
from evo_core.errors import Fix, UserError
from evo_core.learners.carving.batches import BatchLoader, Examples
from evo_core.learners.carving.carve import LOGISTIC_STEPS, MOST_ROWS
from evo_core.learners.carving.genes import MAX_INPUTS, CarvingGenes, CarvingSettings
from evo_core.learners.carving.predictor import Basis, CarvedNetwork
from evo_core.learners.carving.training import Trained, fit_network, train
from evo_core.learners.interface import Course, Learner, Problem, Shape
from evo_core.learners.layout import Layout
from evo_core.learners.rows import TrainingSet
from evo_core.nn.backprop import row_losses
from evo_core.nn.layers import Network
from evo_core.space.kinds import Pick, Scale
from evo_core.types import Floats, Indices

STEPS, PRETRAINING_STEPS = (128, 4096), (64, 512)
# Seconds on a nominal core for a multiply-add in a matrix product, a pass over a number, and a layer's calls.
PRODUCT, PASS, CALLS = 3.3e-11, 1.5e-10, 2e-5
BANDS = 8  # of a numeric target, within which supervised carving keeps its groups
MOST_STOPPING_ROWS = 10_000

FOR_TABLES = {
    "depth": 1,
    "width": 64,
    "taper": 0.5,
    "start": "ridge",
    "gain": 1.0,
    "steps": 512,
    "pretraining_steps": 256,
    "learning_rate": 0.01,
    "weight_decay": 0.3,
    "noise": 0.3,
    "sparsity": 0.005,
}
FOR_IMAGES = FOR_TABLES | {"width": 512, "components": 32, "steps": 2048, "noise": 0.5, "sparsity": 0.001}
VARIATIONS: tuple[dict[str, Any], ...] = (
    {},
    {"growth": True, "width": 512, "steps": 2048},
    {"depth": 2, "steps": 4096, "learning_rate": 0.005, "weight_decay": 0.03, "noise": 0.0, "start": "pair"},
    {"shift": 1, "components": 64, "noise": 0.3, "start": "random", "dropout": 0.1},
    {"depth": 2, "pretraining": "autoencoder", "learning_rate": 0.003},
    {"pretraining": "rbm", "weight_decay": 0.05, "noise": 0.3},
    {"components": 64, "weight_decay": 1.0},
)


class CarvingLearner(Learner[CarvingGenes]):
    genes, settings_type, resumes, imputes = CarvingGenes, CarvingSettings, True, True
    settings: CarvingSettings

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        table, rows = problem.layout.table, problem.rows
        self._inputs, self._has_target = table.targets.start, bool(table.schema.targets)
        self._batch_size = self.settings.batch_size or (32 if rows <= 500 else 64 if rows <= 2000 else 128)
        if 0 not in self.settings.shift and not (problem.image_shape and self._has_target):
            raise UserError(
                "model.shift needs labelled images. If the rows are images, set data.image_shape."
            )
        if self._inputs > MAX_INPUTS:
            raise UserError(
                f"With a unit for each category, the table has {self._inputs:,} inputs; the limit is "
                f"{MAX_INPUTS:,}.",
                Fix("leave out a column with many categories", "data.drop"),
            )

    def ranges(self) -> Mapping[str, Any]:
        return self._ranges

    @cached_property
    def _ranges(self) -> dict[str, Scale | Pick]:
        settings, allows_rbm = self.settings, "sigmoid" in self.settings.activation
        return {
            "depth": Pick(tuple(range(settings.depth[0], settings.depth[1] + 1))),
            "width": Scale(*settings.width, "doubling"),
            "taper": Pick(settings.taper),
            "activation": Pick(settings.activation),
            "components": Pick(tuple(dict.fromkeys(k * (k < self._inputs) for k in settings.components))),
            "start": Pick(settings.start),
            "grouping": Pick(settings.grouping),
            "supervised": Pick(settings.supervised if self._has_target else (False,)),
            "group_share": Scale(*settings.group_share),
            "carving_penalty": Scale(*settings.carving_penalty),
            "gain": Scale(*settings.gain),
            "pretraining": Pick(tuple(kind for kind in settings.pretraining if kind != "rbm" or allows_rbm)),
            "pretraining_steps": Scale(*settings.pretraining_steps or PRETRAINING_STEPS, "doubling"),
            "steps": Scale(*settings.steps or STEPS, "doubling"),
            "learning_rate": Scale(*settings.learning_rate),
            "weight_decay": Scale(*settings.weight_decay),
            "noise": Pick(settings.noise),
            "dropout": Pick(settings.dropout),
            "shift": Pick(settings.shift if self.problem.image_shape and self._has_target else (0,)),
            "growth": Pick(settings.growth),
            "sparsity": Scale(*settings.sparsity),
        }

    def starts(self) -> Sequence[Mapping[str, Any]]:
        return [(FOR_IMAGES if self.problem.image_shape else FOR_TABLES) | each for each in VARIATIONS]

    def is_length_open(self) -> bool:
        return not self.settings.steps

    def affordable(self, genes: CarvingGenes, shape: Shape, seconds: float) -> CarvingGenes:
        if genes.pretraining == "rbm":
            genes = genes.model_copy(update={"activation": "sigmoid"})
        lowest = {"steps": STEPS[0], "pretraining_steps": PRETRAINING_STEPS[0]}
        open_genes = [name for name in lowest if getattr(self.settings, name) is None]
        while self.seconds(genes, shape) > seconds:
            halved = {name: max(lowest[name], getattr(genes, name) // 2) for name in open_genes}
            if (shorter := genes.model_copy(update=halved)) == genes:
                break
            genes = shorter
        return genes.model_copy(update={name: self._ranges[name].middle() for name in genes.idle_genes()})

    def seconds(self, genes: CarvingGenes, shape: Shape) -> float:
        size, matrices = self._batch_size, _matrices(genes, shape)
        steps = [CALLS + (3 * size * PRODUCT + 10 * PASS) * i * u + 12 * size * u * PASS for i, u in matrices]
        shifting = bool(genes.shift) * size * shape.units * (8 * PASS + genes.components * PRODUCT)
        total = (sum(steps) + shifting) * genes.steps * (1.3 if genes.growth else 1)
        if genes.pretraining != "none":
            total += 2.5 * sum(steps[:-1]) * genes.pretraining_steps
        if genes.start in ("ridge", "logistic"):
            passes = 2 * LOGISTIC_STEPS if genes.start == "logistic" else 3
            each = sum(units * (inputs * PRODUCT + 20 * PASS) for inputs, units in matrices[:-1])
            total += passes * min(shape.rows, MOST_ROWS) * each
        return total

    def prediction_seconds(self, genes: CarvingGenes, shape: Shape) -> float:
        return 2 * PRODUCT * self.parameters(genes, shape) + 8e-9 * shape.units

    def parameters(self, genes: CarvingGenes, shape: Shape) -> int:
        """With those of the projection. A growing network counts as if it reached its caps."""
        return (
            sum((inputs + 1) * units for inputs, units in _matrices(genes, shape))
            + genes.components * shape.units
        )

    def fit(self, genes: CarvingGenes, data: TrainingSet, course: Course, rng: Generator) -> CarvedNetwork:
        used, steps = data.input_units, course.steps(genes.steps)
        start: CarvedNetwork | None = course.start
        units, encoded = data.units[:, used], data.layout.encoded
        has_gaps = np.isnan(units).any(axis=0) & encoded.is_first[used]
        watched = start.watched if start else np.flatnonzero(has_gaps & self._has_indicators)
        x = with_indicators(units, watched, column_means(units, np.arange(len(units))))
        if start:
            loader = BatchLoader(self.examples(data, x, start.basis), genes, rng)
            schedule = replace(genes.schedule(steps), rate=genes.learning_rate * course.rate_share)
            return replace(start, network=train(start.network, loader, schedule))
        if (key := ("basis", data.roles, genes.components)) not in data.memo:
            data.memo[key] = Basis.learn(x, genes.components)
        examples, genes = self.examples(data, x, data.memo[key]), genes.model_copy(update={"steps": steps})
        trained = (
            _grown(genes, examples, data.positions, rng)
            if genes.growth
            else fit_network(genes, examples, rng)
        )
        return CarvedNetwork(used, watched, examples.basis, trained.network, trained.history)

    @property
    def _has_indicators(self) -> bool:
        return self._has_target and not self.problem.image_shape

    def examples(self, data: TrainingSet, x: Floats, basis: Basis) -> Examples:
        labels = _group_labels(data) if self._has_target else None
        owners = None if self._has_target else data.layout.encoded.owners
        shape, has_classes = self.problem.image_shape, bool(data.classes)
        return Examples(x, data.y, labels, has_classes, basis, self._batch_size, shape, owners, data.weights)

    @classmethod
    def load(cls, bundle: Bundle, layout: Layout) -> CarvedNetwork:
        return CarvedNetwork.from_bundle(bundle)

    @classmethod
    def words(cls, genes: CarvingGenes) -> str:
        return f"a carved network of {'up to ' * genes.growth}{' + '.join(map(str, genes.widths))} units"

    @classmethod
    def facts(cls, genes: CarvingGenes) -> Mapping[str, str]:
        def listed(names: str) -> str:
            shown = [
                name for name in names.split() if getattr(genes, name) and name not in genes.idle_genes()
            ]
            return ", ".join(f"{name} {getattr(genes, name):g}" for name in shown)

        widths = ", ".join(map(str, genes.widths))
        reads = f"{genes.components} principal components" if genes.components else "all inputs"
        facts = {
            "layers": f"{'up to ' * genes.growth}{widths} {genes.activation} units on {reads}",
            "start": _start(genes),
            "training": listed("steps learning_rate weight_decay noise dropout shift sparsity"),
        }
        return facts | (
            {"carving": listed("group_share carving_penalty gain")} if genes.start != "random" else {}
        )


def _matrices(genes: CarvingGenes, shape: Shape) -> list[tuple[int, int]]:
    return list(pairwise([genes.components or shape.units, *genes.widths, shape.outputs]))


def _group_labels(data: TrainingSet) -> Indices:
    if data.classes:
        return np.asarray(data.y.argmax(axis=1))
    return np.searchsorted(np.quantile(data.y[:, 0], np.arange(1, BANDS) / BANDS), data.y[:, 0])


def _grown(genes: CarvingGenes, examples: Examples, positions: Floats, rng: Generator) -> Trained:
    """A growing network picks its round on a part of the training rows, not on those that score it."""
    inner = hold_out(positions, 0.2)
    if not len(inner.validation):
        return fit_network(genes, examples, rng)
    stopping = examples.only(inner.validation[:MOST_STOPPING_ROWS])
    if examples.owners is None:
        x, y = examples.basis.project(stopping.x), stopping.y
    else:  # with hidden cells, or copying the inputs would do best
        x, y = BatchLoader(stopping, genes, rng).disturbed(np.arange(len(stopping.x)))

    def loss(network: Network) -> float:
        return float(
            np.average(row_losses(network.outputs(x), y, examples.has_classes), weights=stopping.weights)
        )

    return fit_network(genes, examples, rng, loss, growth_set=examples.only(inner.train))


def _start(genes: CarvingGenes) -> str:
    text = "random"
    if genes.start != "random":
        text = f"{'supervised' if genes.supervised else 'unsupervised'} {genes.start} carving"
        text += "" if genes.start == "pair" else f" of {genes.grouping}"
    if genes.pretraining != "none":
        text += f", then {genes.pretraining_steps} steps as an {genes.pretraining.replace('rbm', 'RBM')}"
    return text
