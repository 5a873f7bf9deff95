"""Race NumPy networks of one to three layers on handwritten digits: python examples/network.py"""

from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import softmax
from sklearn.datasets import load_digits

import evo

X, Y = load_digits(return_X_y=True)
X = (X / 16).astype(np.float32)
TRAINING = 1300  # the other rows validate


class Network(BaseModel):
    widths: list[Annotated[int, Field(ge=8, le=128), evo.Log]] = Field(min_length=1, max_length=3)
    rate: Annotated[float, Field(ge=1e-3, le=3), evo.Log]
    decay: Annotated[float, Field(ge=1e-6, le=0.1), evo.Log]
    noise: float = Field(ge=0, le=0.6)


def forward(weights, rows):
    layers = [rows]
    for matrix in weights[:-1]:
        layers.append(np.maximum(layers[-1] @ matrix, 0))
    return layers, softmax(layers[-1] @ weights[-1], axis=1)


def train_epoch(weights, network, rng):
    """Change the weights in place, and return their average over the epoch, which predicts better."""
    batches = rng.permutation(TRAINING).reshape(-1, 50)
    average = [np.zeros_like(matrix) for matrix in weights]
    for batch in batches:
        layers, error = forward(weights, X[batch] + network.noise * rng.standard_normal((50, 64), np.float32))
        error[range(50), Y[batch]] -= 1
        for matrix, inputs, mean in zip(weights[::-1], layers[::-1], average[::-1], strict=True):
            gradient, error = inputs.T @ error / 50, error @ matrix.T * (inputs > 0)
            matrix -= network.rate * (gradient + network.decay * matrix)
            mean += matrix / len(batches)
    return average


def validation_loss(network: Network, trial: evo.RunningTrial) -> float:
    """Train from epoch `trial.start` to epoch `trial.budget`."""
    if trial.start:
        weights = list(np.load(trial.folder / "checkpoint.npz").values())
    else:
        rng, shapes = np.random.default_rng(trial.seed), pairwise([64, *network.widths, 10])
        weights = [rng.standard_normal((m, n), np.float32) * (2 / m) ** 0.5 for m, n in shapes]
    with np.errstate(all="ignore"):  # a network that diverges is a failed trial
        for epoch in range(trial.start, trial.budget):
            model = train_epoch(weights, network, np.random.default_rng([trial.seed, epoch]))
        chances, truth = forward(model, X[TRAINING:])[1], Y[TRAINING:]
        loss = -np.log(chances[range(len(truth)), truth]).mean()
    np.savez(trial.folder / "checkpoint.npz", *weights)
    np.savez(trial.folder / "model.npz", *model)
    trial.log(accuracy=np.mean(chances.argmax(axis=1) == truth), epochs=trial.budget - trial.start)
    return loss


if __name__ == "__main__":
    result = evo.minimize(validation_loss, Network, evaluations=51, max_budget=27)  # or method="pbt"
    print(result.trials.groupby("budget")["fitness"].agg(["size", "min"]))
    print(result.best.genome, result.best.fitness, result.best.logged)
    print("The weights are in", result.best.folder / "model.npz")
