"""A trial: training a genome on its folds, rung after rung, and settling its head on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from evo_core.learners.interface import Course, Predictor
from evo_core.learners.rows import FeatureRows, TrainingSet
from evo_core.nn.neighbours import Neighbours
from evo_core.tabular.architecture import Architecture, Head
from evo_core.tabular.calibration import fit_inverse_temperature, logarithm
from evo_core.tabular.folds import FoldName
from evo_core.tabular.hidden_cells import HiddenCells
from evo_core.tabular.member import calibrated, mixed
from evo_core.tabular.plan import Plan
from evo_core.tabular.training import Training
from evo_core.types import Floats, Indices

STAGES = (0.1, 0.17, 0.27, 0.4, 0.55, 0.75, 1.0)
VOTES = ((12, 1), (12, 2), (12, 4), (5, 1), (5, 2))  # how many neighbours, and the power of their distance
OWN_WEIGHTS = (0.1, 0.3, 1, 3, 10)
BLOCKS = 8
LEAST_NEIGHBOUR_GAIN = 0.01  # of the loss: the head is slow
LEAST_SAMPLE = 10_000  # rows


@dataclass(frozen=True)
class Validation:
    """What some folds say of a genome."""

    predicted: Floats  # (outputs, rows): probabilities, or values in the table's own units
    losses: Floats  # (heads,) summed over the rows
    calibrations: Floats  # (heads, 1 or targets)


def rung(plan: Plan, architecture: Architecture, share: float) -> tuple[int, float]:
    """The rows (0 for all) and the share of the training that make up a share of a trial's work."""
    rows = round((architecture.sample or plan.train_rows) * share**0.5)
    return (rows, share**0.5) if share < 1 and rows >= LEAST_SAMPLE else (architecture.sample, share)


def train(
    training: Training,
    architecture: Architecture,
    names: Sequence[FoldName],
    shares: Sequence[float],
    done: float = 0.0,
    starts: Sequence[Predictor] = (),
) -> tuple[Sequence[Predictor], Sequence[TrainingSet]]:
    """A model for each fold, taken through each share of the work in turn from `starts`, which had `done`."""
    plan, models = training.plan, starts
    for share in shares if plan.learners[architecture.learner].resumes else shares[-1:]:
        (count, until), before = rung(plan, architecture, share), rung(plan, architecture, done)[1]
        sets = [training.training_set(architecture, name, count) for name in names]
        courses = [Course(until, before, model) for model in models] or [Course(until, before)] * len(names)
        # Imputers all meet the same groups of columns, whose luck would outweigh their genes.
        key = f"{names} {share} {architecture.model_dump_json() * plan.has_target}"
        models, done = training.train(architecture, sets, courses, key), share
    return models, sets


def heads(plan: Plan, architecture: Architecture) -> list[Head]:
    """What validation chooses from. The simplest come first, and win a tie."""
    learner, genes = plan.learner_of(architecture)
    if learner.stops_early and plan.has_target:
        return [Head(stage=stage) for stage in STAGES]
    options = product(learner.neighbour_layers(genes) if plan.has_target else (), VOTES, OWN_WEIGHTS)
    return [Head(), *(Head(layer=layer, count=n, power=p, own_weight=own) for layer, (n, p), own in options)]


def validate(
    training: Training,
    architecture: Architecture,
    names: Sequence[FoldName],
    models: Sequence[Predictor],
    sets: Sequence[TrainingSet],
) -> Validation | None:
    """None if a model has diverged.

    Each block of the rows is predicted with the head that does best on the other blocks. So a genome with
    many heads to choose from gains nothing by chance.
    """
    if not training.plan.has_target:
        return _validate_filling(training, names, models)
    dataset, options = training.dataset, heads(training.plan, architecture)
    rows = np.concatenate([training.folds[name].validation for name in names])
    held_out = [training.validation_rows(architecture.formulas, name) for name in names]
    stages = sorted({head.stage for head in options})
    scores = np.concatenate(
        [staged_scores(*pair, stages) for pair in zip(models, held_out, strict=True)], axis=1
    )
    if not np.isfinite(scores).all():
        return None
    has_classes, scale = bool(dataset.encoded.classes), training.scale(architecture.target_transform)
    factors = np.array([calibration(training, architecture, each, rows) for each in scores])
    answers = [calibrated(each, factor, has_classes) for each, factor in zip(scores, factors, strict=True)]
    votes = _votes(training, models, sets, held_out, {head.layer for head in options} - {None})

    def predicted(head: Head) -> Floats:
        answer = answers[stages.index(head.stage)]
        if vote := votes.get((head.layer, head.count, head.power)):
            answer = mixed(answer, vote, head.own_weight)
        return answer if has_classes else scale.decode(answer)

    blocks = np.arange(len(rows)) % BLOCKS
    losses = np.array(
        [np.bincount(blocks, row_losses(training, predicted(head), rows), BLOCKS) for head in options], float
    )
    losses[[head.layer is not None for head in options]] *= 1 + LEAST_NEIGHBOUR_GAIN
    chosen = (losses.sum(axis=1, keepdims=True) - losses).argmin(axis=0)[blocks]
    out_of_fold = np.empty(scores.shape[1:], np.float32 if has_classes else float)
    for at in np.unique(chosen):
        out_of_fold[chosen == at] = predicted(options[at])[chosen == at]
    by_head = factors[[stages.index(head.stage) for head in options]]
    return Validation(np.ascontiguousarray(out_of_fold.T), losses.sum(axis=1), by_head)


def calibration(training: Training, architecture: Architecture, scores: Floats, rows: Indices) -> Floats:
    """What `Member.calibration` should be, from the scores (rows, outputs) of held-out rows."""
    dataset, transform = training.dataset, architecture.target_transform
    if dataset.encoded.classes:
        labels = dataset.answers[rows].astype(np.intp)
        return np.array([fit_inverse_temperature(scores.T, labels, weights=dataset.weights_of(rows))])
    return training.scale(transform).smearing(scores, training.y(rows, transform), dataset.weights_of(rows))


def row_losses(training: Training, predicted: Floats, rows: Indices) -> Floats:
    """Each row's weighted log loss, or standardised squared error. `predicted` is (rows, outputs)."""
    truth, weights = training.dataset.answers[..., rows], training.dataset.weights_of(rows)
    if truth.ndim == 1:
        losses = -logarithm(predicted[np.arange(len(rows)), truth.astype(np.intp)])
    else:
        deviation = max(training.scale("none").target_terms[2].max(), 1e-300)
        losses = np.square((predicted - truth.T) / deviation).sum(axis=1)
    return np.asarray(losses if weights is None else losses * weights, float)


def neighbours_of(training: Training, model: Predictor, data: TrainingSet, layer: int) -> Neighbours | None:
    pooled = getattr(training.plan.settings, "neighbours", True) != "rows"
    return Neighbours.of(model.hidden(data, layer).astype(np.float32), data.y, data.weights, pooled)


def hidden_cells(training: Training, name: FoldName) -> HiddenCells:
    dataset = training.dataset
    return HiddenCells(dataset.encoded, dataset.parsed(training.folds[name].validation), dataset.seed)


def _validate_filling(
    training: Training, names: Sequence[FoldName], models: Sequence[Predictor]
) -> Validation | None:
    layout, answers = training.plan.layout, []
    for name, model in zip(names, models, strict=True):
        cells = hidden_cells(training, name)
        answers.append(cells.answers(model.scores(FeatureRows(layout, layout.features(cells.values)))))
    predicted = np.hstack(answers)
    return Validation(predicted, np.zeros(1), np.zeros((1, 1))) if np.isfinite(predicted).all() else None


def staged_scores(model: Predictor, rows: FeatureRows, stages: Sequence[float]) -> Floats:
    """(stages, rows, outputs)"""
    scores = np.array(list(model.stages(rows, stages)) if len(stages) > 1 else [model.scores(rows)], float)
    if scores.shape[1:] != (wanted := (len(rows), rows.layout.table.outputs)):
        raise TypeError(
            f"{type(model).__name__}.scores must give the shape {wanted}, not {scores.shape[1:]}."
        )
    return scores


def _votes(
    training: Training,
    models: Sequence[Predictor],
    sets: Sequence[TrainingSet],
    held_out: Sequence[FeatureRows],
    layers: set[int | None],
) -> dict[tuple[int | None, int, float], tuple[Floats, Floats]]:
    """By layer, count and power, what the neighbours say of the validation rows."""
    votes = dict[tuple[int | None, int, float], tuple[Floats, Floats]]()
    for layer in layers:
        found = [
            (head, head.nearest(model.hidden(rows, layer or 0)))
            for model, data, rows in zip(models, sets, held_out, strict=True)
            if (head := neighbours_of(training, model, data, layer or 0))
        ]
        for count, power in VOTES if len(found) == len(models) else ():
            sums, totals = zip(*(head.vote(*nearest, power, count) for head, nearest in found), strict=True)
            votes[layer, count, power] = np.vstack(sums), np.vstack(totals)
    return votes
