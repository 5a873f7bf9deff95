"""A trial: training a genome on its folds, and settling its head on their validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from evo_core.data.splits import Fold
from evo_core.families.causal.deep.cost import Costs
from evo_core.families.causal.deep.dataset import DeepDataset
from evo_core.families.causal.deep.estimator import (
    Head,
    Trained,
    TrainedSteps,
    calibrated,
    mixed,
    scores_of,
    train_steps,
)
from evo_core.families.causal.deep.genome import Architecture, DeepNetwork, ShallowNetwork, StepLayer
from evo_core.families.causal.deep.network import TrainedNetwork
from evo_core.families.causal.deep.training import TrainingSet, Wiring, train_network
from evo_core.families.causal.roles import INPUT, OUTPUT
from evo_core.families.causal.shallow import training as shallow
from evo_core.families.causal.shallow.settings import ShallowGenome
from evo_core.nn.neighbours import Neighbours
from evo_core.randomness import stream
from evo_core.tabular.calibration import fit_inverse_temperature
from evo_core.tabular.metrics import LEAST_PROBABILITY
from evo_core.types import Floats, Indices

STAGES = (0.1, 0.17, 0.27, 0.4, 0.55, 0.75, 1.0)
POWERS, OWN_WEIGHTS = (1, 2, 4), (0.1, 0.3, 1, 3, 10)
HIGHEST_RATE = 0.25  # of step units
BLOCKS = 8
LEAST_NEIGHBOUR_GAIN = 0.015  # of the loss: the head is slow, and makes the model hold training rows


def train(
    costs: Costs,
    genome: Architecture,
    row_sets: Sequence[Indices],
    share: float,
    seed_key: str,
    stage: float = 1,
) -> list[Trained] | None:
    """A body for each set of rows, with this `share` of its steps. None if one diverged."""
    dataset, body, seed = costs.dataset, genome.body, costs.dataset.seed
    if isinstance(body, ShallowNetwork):
        return _train_shallow(costs, genome, row_sets, share, seed_key)
    features, trained = dataset.features, list[Trained]()
    inputs, outputs = (features.with_role(genome.roles, role) for role in (INPUT, OUTPUT))
    for number, rows in enumerate(row_sets):
        rng = stream(seed, "training", seed_key, number)
        if (count := costs.rows(genome, len(rows))) < len(rows):
            rows = np.sort(rng.permutation(rows)[:count])
        y, has_classes = dataset.y(rows, genome.target_transform), bool(dataset.encoded.classes)
        data = TrainingSet(
            dataset.x(rows), y, dataset.weights_of(rows), dataset.unlabelled, features.levels, has_classes
        )
        steps = max(1, round(share * costs.steps(genome, len(rows))))
        if isinstance(body, StepLayer):
            rate = min(body.total_rate / steps, HIGHEST_RATE)
            trained.append(train_steps(body, inputs, data, rate, max(1, round(steps * stage)), rng))
            continue
        is_cause = np.resize([side == INPUT for side in genome.sides], y.shape[1])
        trained.append(network := train_network(body, Wiring(inputs, outputs, is_cause), data, steps, rng))
        if not network.network.is_finite():
            return None
    return trained


def _train_shallow(
    costs: Costs, genome: Architecture, row_sets: Sequence[Indices], share: float, seed_key: str
) -> list[Trained] | None:
    """All the sets in one stack."""
    dataset, rows = costs.dataset, costs.dataset.rows
    if genome.target_transform != "none":
        rows = rows.copy()
        rows[:, dataset.encoded.targets] = dataset.y(np.arange(len(rows)), genome.target_transform)
    genes = genome.body.model_dump() | {"steps": max(1, round(share * costs.steps(genome, len(rows))))}
    weights = dataset.weights if len(dataset.weights) else None
    [stack] = shallow.fit_estimators(
        [ShallowGenome(roles=genome.roles, sides=genome.sides, **genes)],
        shallow.TrainingSet(dataset.encoded, rows, row_sets, costs.shallow_batch, weights),
        int(stream(dataset.seed, "training", seed_key).integers(2**62)),
    )
    return None if stack is None else [stack[at : at + 1] for at in range(len(row_sets))]


def heads(genome: Architecture) -> list[Head]:
    """What validation chooses from. The simplest come first, and win a tie."""
    if isinstance(body := genome.body, StepLayer):
        return [Head(stage=stage) for stage in STAGES]
    layers = sorted({0, 1, len(body.layers)}) if isinstance(body, DeepNetwork) and body.neighbours else []
    return [
        Head(),
        *(Head(layer=a, power=b, own_weight=c) for a, b, c in product(layers, POWERS, OWN_WEIGHTS)),
    ]


@dataclass(frozen=True)
class Validation:
    """What some folds say of a genome."""

    predicted: Floats  # (outputs, rows): probabilities, or values in the table's own units
    losses: Floats  # (heads,) summed over the rows
    calibrations: Floats  # (heads, 1 or targets)


def validate(
    dataset: DeepDataset, genome: Architecture, bodies: Sequence[Trained], folds: Sequence[Fold]
) -> Validation | None:
    """Each block of the rows is predicted with the head that does best on the other blocks.

    So a genome with many heads to choose from gains nothing by chance.
    """
    rows, options = np.concatenate([fold.validation for fold in folds]), heads(genome)
    scores = np.concatenate([_stages(dataset, *pair) for pair in zip(bodies, folds, strict=True)], axis=1)
    if not np.isfinite(scores).all():
        return None
    y, has_classes = dataset.y(rows, genome.target_transform), bool(dataset.encoded.classes)
    scale, labels = dataset.target_scale(genome.target_transform), y.argmax(axis=1)
    factors = np.array(
        [[fit_inverse_temperature(s.T, labels)] if has_classes else scale.smearing(s, y) for s in scores]
    )
    answers = [calibrated(each, factor, has_classes) for each, factor in zip(scores, factors, strict=True)]
    votes = _votes(dataset, genome, bodies, folds, options)
    stages = [STAGES.index(head.stage) if genome.kind == "steps" else 0 for head in options]

    def predicted(at: int) -> Floats:
        head, answer = options[at], answers[stages[at]]
        answer = (
            answer if head.layer is None else mixed(answer, votes[head.layer, head.power], head.own_weight)
        )
        return answer if has_classes else scale.decode(answer)

    blocks, weights = np.arange(len(rows)) % BLOCKS, dataset.weights_of(rows)
    row_losses = _row_losses(dataset, rows)
    losses = np.array(
        [
            np.bincount(blocks, row_losses(predicted(at)) * (1 if weights is None else weights), BLOCKS)
            for at in range(len(options))
        ],
        float,
    )
    losses[[head.layer is not None for head in options]] *= 1 + LEAST_NEIGHBOUR_GAIN
    chosen = (losses.sum(axis=1, keepdims=True) - losses).argmin(axis=0)[blocks]
    out_of_fold = np.empty(y.shape, np.float32 if has_classes else float)
    for at in np.unique(chosen):
        out_of_fold[chosen == at] = predicted(at)[chosen == at]
    return Validation(np.ascontiguousarray(out_of_fold.T), losses.sum(axis=1), factors[stages])


def _stages(dataset: DeepDataset, body: Trained, fold: Fold) -> Floats:
    """(stages, rows, outputs)"""
    wide = dataset.wide(fold.validation)
    x = dataset.features.of(wide)
    if isinstance(body, TrainedSteps):
        return np.array(
            list(body.stages(x, [max(1, round(stage * len(body.units.tests))) for stage in STAGES]))
        )
    return scores_of(body, wide, x)[None]


def neighbours_of(
    dataset: DeepDataset, genome: Architecture, body: TrainedNetwork, rows: Indices, layer: int
) -> Neighbours:
    return Neighbours.of(
        body.layer(dataset.x(rows), layer).astype(np.float32), dataset.y(rows, genome.target_transform)
    )


def _votes(
    dataset: DeepDataset,
    genome: Architecture,
    bodies: Sequence[Trained],
    folds: Sequence[Fold],
    options: Sequence[Head],
) -> dict[tuple[int, float], tuple[Floats, Floats]]:
    """By layer and power, what the neighbours say of the validation rows."""
    votes = {}
    for layer in {head.layer for head in options if head.layer is not None}:
        found = []
        for body, fold in zip(bodies, folds, strict=True):
            assert isinstance(body, TrainedNetwork)
            head = neighbours_of(dataset, genome, body, fold.train, layer)
            found.append((head, head.nearest(body.layer(dataset.x(fold.validation), layer))))
        for power in POWERS:
            sums, totals = zip(*(head.vote(*nearest, power) for head, nearest in found), strict=True)
            votes[layer, float(power)] = np.vstack(sums), np.vstack(totals)
    return votes


def _row_losses(dataset: DeepDataset, rows: Indices) -> Callable[[Floats], Floats]:
    truth, scale = dataset.targets[rows], max(dataset.target_scale("none").target_terms[2].max(), 1e-300)
    if dataset.encoded.classes:
        places = np.arange(len(rows)), truth[:, 0].astype(np.intp)
        return lambda predicted: -np.log(np.maximum(predicted[places], LEAST_PROBABILITY))
    return lambda predicted: np.square((predicted - truth) / scale).sum(axis=1)
