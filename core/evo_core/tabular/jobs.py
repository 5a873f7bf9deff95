"""The pieces of work that make the final model. Each runs on a worker."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.texts import Texts
from evo_core.learners.interface import Course, Predictor
from evo_core.learners.rows import FeatureRows, TrainingSet
from evo_core.learners.shallow.genes import ShallowGenes, default_batch_size
from evo_core.learners.shallow.imputer import as_features, train_imputers
from evo_core.learners.shallow.training import Replicas
from evo_core.randomness import stream
from evo_core.tabular.architecture import Architecture, Head
from evo_core.tabular.explanations import Predict, rows_to_shuffle, shuffled_losses
from evo_core.tabular.folds import ALL, FoldName
from evo_core.tabular.member import Member
from evo_core.tabular.training import Training
from evo_core.tabular.trial import calibration, neighbours_of, row_losses
from evo_core.types import Floats, Indices, Record

STOPPING_SHARE, MOST_STOPPING_ROWS = 0.05, 20_000
GROWTH, LEAST_GAIN, LAST_ROUND = 1.5, 5e-4, 1.1  # of the training from round to round, and of the loss
IMPUTER_ROWS = 100_000
CHECKED_ROWS, LEAST_CHECKED_ROWS = 1000, 200


class Job(Record):
    def __str__(self) -> str:
        return self.model_dump_json()

    @abstractmethod
    def run(self, training: Training) -> Bundle | None:
        """None if the model diverged."""


class Recipe(Record):
    """A genome, with what validation settled about it."""

    architecture: Architecture
    head: Head
    calibration: tuple[float, ...]
    loss: float = math.inf  # out of fold, on the rows of `checked_rows`

    def trained(self, training: Training, data: TrainingSet, until: float, key: str) -> Member:
        [model] = training.train(self.architecture, [data], [Course(until)], key)
        return self.member(training, model)

    def member(self, training: Training, model: Predictor) -> Member:
        architecture = self.architecture
        scale, words = training.scale(architecture.target_transform), training.plan.words(architecture)
        return Member(architecture, words, self.head, scale, np.array(self.calibration), [model])


def checked_rows(training: Training) -> Indices:
    """The first that a trial predicts."""
    return training.plan.folds[0].validation[:CHECKED_ROWS]


class FitPreprocessor(Job):
    formulas: tuple[str, ...]

    def run(self, training: Training) -> Bundle:
        return training.preprocessor(self.formulas, ALL).to_bundle()


class FitImputer(Job):
    def run(self, training: Training) -> Bundle:
        dataset = training.dataset
        units = dataset.encoded.encoder.encode(dataset.parsed(training.sample(ALL, IMPUTER_ROWS)))
        size, weights = default_batch_size(len(units)), dataset.weights_of(training.sample(ALL, IMPUTER_ROWS))
        replicas = Replicas(as_features(dataset.encoded), units, [np.arange(len(units))], size, weights)
        return train_imputers(ShallowGenes(), replicas, stream(dataset.seed, "imputer"))[0].to_bundle()


class FitMember(Job):
    """One seed of a member, on all the rows."""

    recipe: Recipe
    formulas: tuple[str, ...]  # those of all the members
    seed: int
    extension: float = 1.0

    def run(self, training: Training) -> Bundle | None:
        recipe, head = self.recipe, self.recipe.head
        data = training.training_set(recipe.architecture, ALL, formulas=self.formulas)
        is_open = training.plan.learners[recipe.architecture.learner].is_length_open()
        with np.errstate(all="ignore"):
            if self.extension >= GROWTH and is_open and training.plan.has_target:
                member = self._until_it_levels_off(training, data)
            else:
                member = recipe.trained(training, data, head.stage, str(self))
            if not np.isfinite(member.predict(FeatureRows(data.layout, data.x[:256]))).all():
                return None
            if head.layer is not None and self.seed == 0:
                found = neighbours_of(training, member.predictors[0], data, head.layer)
                member = replace(member, neighbours=found)
            is_checked = member.neighbours or head.layer is None  # the loss was that with the head
            return None if is_checked and self._is_broken(training, member, data) else member.to_bundle()

    def _is_broken(self, training: Training, member: Member, data: TrainingSet) -> bool:
        """A seed can break down and stay finite. It then does far worse than it did out of fold."""
        if len(rows := checked_rows(training)) < LEAST_CHECKED_ROWS or not training.plan.has_target:
            return False
        losses = row_losses(training, member.predict(FeatureRows(data.layout, data.x[rows])), rows)
        return not losses.mean() <= 2 * self.recipe.loss + 0.02

    def _until_it_levels_off(self, training: Training, data: TrainingSet) -> Member:
        """Longer and longer rounds while a few held-out rows gain, then a short one with those rows too."""
        recipe, architecture = self.recipe, self.recipe.architecture
        is_held = data.positions >= 1 - min(STOPPING_SHARE, MOST_STOPPING_ROWS / len(data))
        held, most = np.flatnonzero(is_held), data.only(np.flatnonzero(~is_held))
        rows, course = FeatureRows(data.layout, data.x[held]), Course(recipe.head.stage)
        best: tuple[float, float, Member] | None = None
        while course.until <= recipe.head.stage * self.extension:
            [model] = training.train(architecture, [most], [course], f"{self} {course.until}")
            factor = calibration(training, architecture, model.scores(rows), held)
            member = replace(recipe.member(training, model), calibration=factor)
            loss, before = float(row_losses(training, member.predict(rows), held).sum()), best
            best = (loss, course.until, member) if before is None or loss < before[0] else before
            if before and not loss < before[0] * (1 - LEAST_GAIN):
                break
            course = Course(course.until * GROWTH, course.until, model)
        assert best is not None
        least, done, member = best
        course = Course(done * LAST_ROUND, done, member.predictors[0])
        last = replace(member, predictors=training.train(architecture, [data], [course], f"{self} last"))
        return last if row_losses(training, last.predict(rows), held).sum() <= least else member


class HoldOut(Job):
    """A member's like, trained without some rows, which it then predicts."""

    recipe: Recipe
    fold: FoldName

    def run(self, training: Training) -> Bundle | None:
        architecture, head = self.recipe.architecture, self.recipe.head
        data = training.training_set(architecture, self.fold, architecture.sample)
        member = self.recipe.trained(training, data, head.stage, str(self))
        with np.errstate(all="ignore"):
            predicted = member.predict(training.validation_rows(architecture.formulas, self.fold))
        return Bundle({}, {"predicted": predicted.T}) if np.isfinite(predicted).all() else None


class Shuffle(Job):
    """A member's like, trained without a fold, on which it measures what each column and formula is worth."""

    recipe: Recipe
    fold: FoldName
    turn: int
    share: float  # of its training
    predictions: int  # how many rows it may predict

    def run(self, training: Training) -> Bundle | None:
        dataset, architecture = training.dataset, self.recipe.architecture
        data = training.training_set(architecture, self.fold, architecture.sample)
        member = self.recipe.trained(training, data, self.share * self.recipe.head.stage, str(self))
        preprocessor = training.preprocessor(architecture.formulas, self.fold)
        names, fitted = [column.name for column in dataset.encoded.schema.features], preprocessor.fitted
        count, rng = len(names), stream(dataset.seed, "importances")
        chosen = rows_to_shuffle(
            training.folds[self.fold].validation, count + len(fitted), self.predictions, rng
        )
        values, texts = dataset.parsed(chosen)[:, :count], dataset.texts.only(chosen)
        constructed = [each.transform(values, texts) for each in fitted]
        widths = [each.width for each in fitted]

        def losses(predict: Predict, rows: Floats, owners: list[int], columns: int) -> Floats:
            truth, weights = dataset.answers[..., chosen], dataset.weights_of(chosen)
            share = self.predictions * columns // (count + len(fitted))
            return shuffled_losses(predict, rows, np.array(owners), columns, truth, weights, share)

        def from_parts(rows: Floats, recomputed: bool) -> Floats:
            own, *parts = np.hsplit(rows, np.cumsum([count, *widths])[:-1])
            for at, each in enumerate(fitted):
                if recomputed and len(each.formula.columns) > 1:
                    parts[at] = each.transform(own, Texts())
            return member.predict(preprocessor.rows_with(own, parts)).T

        # A formula of one column, such as a text's, is shuffled along with it. The others are computed anew.
        rows, firsts = (
            np.hstack([values, *constructed]),
            [names.index(each.formula.columns[0]) for each in fitted],
        )
        with np.errstate(all="ignore"):
            owners = [*range(count), *np.repeat(firsts, widths).tolist()]
            found = {"columns": losses(lambda rows: from_parts(rows, True), rows, owners, count)}
            if fitted:
                owners = [-1] * count + np.arange(len(fitted)).repeat(widths).tolist()
                found["formulas"] = losses(lambda rows: from_parts(rows, False), rows, owners, len(fitted))
        return Bundle({}, found) if all(np.isfinite(each).all() for each in found.values()) else None
