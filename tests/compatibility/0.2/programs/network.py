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


@np.errstate(all="ignore")  # a network that diverges is a failed trial
def validation_loss(network: Network, budget: int) -> float:
    """Train for `budget` steps of gradient descent."""
    rng, shapes = np.random.default_rng(0), pairwise([64, *network.widths, 10])
    weights = [rng.standard_normal((m, n), np.float32) * (2 / m) ** 0.5 for m, n in shapes]
    for step in range(budget):
        batch, rate = rng.integers(TRAINING, size=32), network.rate * (1 - step / budget)
        layers, error = forward(weights, X[batch] + network.noise * rng.standard_normal((32, 64), np.float32))
        error[range(32), Y[batch]] -= 1
        for matrix, inputs in zip(weights[::-1], layers[::-1], strict=True):
            gradient, error = inputs.T @ error / 32, error @ matrix.T * (inputs > 0)
            matrix -= rate * (gradient + network.decay * matrix)
    chances = forward(weights, X[TRAINING:])[1]
    return -np.log(chances[range(len(chances)), Y[TRAINING:]]).mean()


if __name__ == "__main__":
    result = evo.minimize(validation_loss, Network, evaluations=51, max_budget=900)
    print(result.trials.groupby("budget")["fitness"].agg(["size", "min"]))
    print(result.best.genome, result.best.fitness)
