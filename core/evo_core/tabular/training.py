"""A worker's side of the pipeline: it makes each fold's features, and has the learners train on them."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from evo_core.batches import row_blocks
from evo_core.data.encoding import Coding, Encoder, Scaling
from evo_core.data.schema import Column, Schema
from evo_core.data.splits import groups_in, positions, times_in
from evo_core.features import fitting
from evo_core.features.fitted import Fitted
from evo_core.features.formulas import parse
from evo_core.features.source import Source
from evo_core.learners.interface import Course, Predictor
from evo_core.learners.layout import Layout
from evo_core.learners.rows import FeatureRows, TrainingSet
from evo_core.randomness import stream
from evo_core.tabular.architecture import Architecture
from evo_core.tabular.folds import FoldName, Folds
from evo_core.tabular.plan import Plan
from evo_core.tabular.preprocessor import Preprocessor
from evo_core.tabular.settings import TargetTransform
from evo_core.tabular.targets import TargetScale
from evo_core.types import Floats, Indices

CACHED_CELLS = 100_000_000  # of constructed columns


class Constructed(NamedTuple):
    """A formula, fitted on a fold's training rows."""

    fitted: Fitted
    train: Floats  # (training rows, width), out of fold
    validation: Floats
    codings: tuple[Coding, ...]


class Training:
    """It remembers what trials share, and no result depends on what it remembers."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.dataset, self.folds = plan, plan.dataset, Folds(plan)
        self.constructed = lru_cache(max(100, CACHED_CELLS // len(plan.dataset)))(self._construct)
        self._features = lru_cache(max(1, min(len(plan.folds), 100_000 // len(plan.dataset))))(self._encode)
        self.scale = lru_cache(None)(self._scale)

    @cached_property
    def source(self) -> Source:
        data = self.dataset
        groups, times = groups_in(data.keys, data.split), times_in(data.keys, data.split)
        weights, has_classes = data.weights if len(data.weights) else None, bool(data.encoded.classes)
        values, y = np.asarray(data.values, float), data.answers.T
        return Source(
            data.encoded.schema, values, data.texts, y, has_classes, weights, groups, times, data.seed
        )

    def _construct(self, formula: str, name: FoldName) -> Constructed:
        fold = self.folds[name]
        fitted, train = fitting.fit(parse(formula), self.source, fold.train)
        schema = Schema(features=(Column(name=formula, kind="numeric"),) * fitted.width)
        some = np.arange(0, len(train), -(-len(train) // 20_000))
        scaling: Scaling = "standard" if fitted.formula.is_score else "robust"
        encoder = Encoder.learn(schema, train, some, scaling, self.dataset.weights_of(fold.train))
        return Constructed(fitted, train, fitted.on(self.source, fold.validation), encoder.codings)

    def preprocessor(self, formulas: Sequence[str], name: FoldName) -> Preprocessor:
        made = [self.constructed(formula, name) for formula in formulas]
        layout = Layout(self.dataset.encoded, tuple(coding for each in made for coding in each.codings))
        return Preprocessor(layout if made else self.plan.layout, [each.fitted for each in made])

    def validation_rows(self, formulas: Sequence[str], name: FoldName) -> FeatureRows:
        constructed = [self.constructed(formula, name).validation for formula in formulas]
        values = self.dataset.parsed(self.folds[name].validation)
        return self.preprocessor(formulas, name).rows_with(values, constructed)

    def sample(self, name: FoldName, count: int) -> Indices:
        """Places among a fold's training rows. A larger sample holds every smaller one."""
        total = len(self.folds[name].train)
        if not 0 < count < total:
            return np.arange(total)
        return np.sort(stream(self.dataset.seed, "sample").permutation(total)[:count])

    def _encode(
        self, formulas: tuple[str, ...], name: FoldName, count: int
    ) -> tuple[FeatureRows, dict[object, object]]:
        """In blocks, so that no wide copy of a large table is made. A learner's memo goes with the rows."""
        preprocessor, places = self.preprocessor(formulas, name), self.sample(name, count)
        constructed = [self.constructed(formula, name).train for formula in formulas]
        x = np.empty((len(places), len(preprocessor.layout.levels)), np.float32)
        for block in row_blocks(len(x), x.shape[1], 1_000_000):
            values = self.dataset.parsed(self.folds[name].train[places[block]])
            x[block] = preprocessor.rows_with(values, [each[places[block]] for each in constructed]).x
        x.flags.writeable = False
        return FeatureRows(preprocessor.layout, x), {}

    def training_set(
        self,
        architecture: Architecture,
        name: FoldName,
        count: int = 0,
        formulas: Sequence[str] | None = None,
    ) -> TrainingSet:
        """On a sample of `count` rows, or all. `formulas` may add the columns of the other members."""
        formulas = tuple(architecture.formulas if formulas is None else formulas)
        (rows, memo), chosen = (
            self._features(formulas, name, count),
            self.folds[name].train[self.sample(name, count)],
        )
        y = self.y(chosen, architecture.target_transform) if self.plan.has_target else rows.units
        weights = self.dataset.weights_of(chosen)
        return TrainingSet(
            rows.layout,
            rows.x,
            y,
            None if weights is None else weights / weights.mean(),
            architecture.roles_among(self.preprocessor(formulas, name).formulas),
            architecture.sides,
            self._positions[chosen],
            np.pad(self._unlabelled, [(0, 0), (0, len(rows.layout.constructed))], constant_values=np.nan),
            memo,
        )

    def train(
        self, architecture: Architecture, sets: Sequence[TrainingSet], courses: Sequence[Course], key: str
    ) -> Sequence[Predictor]:
        """A model for each set. `key` names the random stream."""
        (learner, genes), rng = self.plan.learner_of(architecture), stream(self.dataset.seed, "training", key)
        if not learner.resumes:
            courses = [Course(course.until) for course in courses]
        with np.errstate(all="ignore"):  # a network that diverges keeps its infinities to itself
            if len(sets) == 1:
                return [learner.fit(genes, sets[0], courses[0], rng)]
            return learner.fit_together(genes, sets, courses, rng)

    def y(self, chosen: Indices, transform: TargetTransform) -> Floats:
        """(rows, outputs): classes one-hot, or scaled values."""
        answers = self.dataset.answers[..., chosen]
        if classes := self.dataset.encoded.classes:
            return np.eye(classes, dtype=np.float32).take(answers.astype(np.intp), axis=0)
        return self.scale(transform).encode(answers.T.astype(float))

    def _scale(self, transform: TargetTransform) -> TargetScale:
        dataset = self.dataset
        if dataset.encoded.schema.task != "regression":
            return TargetScale.identity()
        return TargetScale.learn(
            dataset.answers.T.astype(float), dataset.weights_of(np.arange(len(dataset))), transform
        )

    @cached_property
    def _positions(self) -> Floats:
        return positions(self.dataset.keys, self.dataset.split, stream(self.dataset.seed, "stopping rows"))

    @cached_property
    def _unlabelled(self) -> Floats:
        values = (
            self.dataset.unlabelled if len(self.dataset.unlabelled) else self.dataset.parsed(np.arange(0))
        )
        return self.plan.layout.features(values)
