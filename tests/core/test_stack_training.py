"""The stacked Adam against a textbook one that takes its gradients by central differences."""

import numpy as np
import pytest
from scipy.special import expit, log_softmax

from evo_core.nn.adam import BETA_1, BETA_2, EPSILON
from evo_core.nn.stack import Networks
from evo_core.nn.stack_training import Adam, Batches, Wiring, with_ones

PLAIN_ACTIVATIONS = {
    "sigmoid": expit,
    "relu": lambda x: np.maximum(x, 0),
    "squareplus": lambda x: x + np.sqrt(x**2 + 1) - 1,
}
UNITS, HIDDEN = 6, 3


def loss(flat, letters, rows, known, activation, class_units):
    weights, hidden_bias, output_bias = np.split(flat, [UNITS * HIDDEN, (UNITS + 1) * HIDDEN])
    weights = weights.reshape(UNITS, HIDDEN)
    h = PLAIN_ACTIVATIONS[activation]((rows * (letters == "i")) @ weights + hidden_bias)
    outputs = h @ weights.T + output_bias
    terms = 0.5 * (outputs - rows) ** 2
    if class_units == 1:
        terms[:, -1] = np.log1p(np.exp(-2 * rows[:, -1] * outputs[:, -1]))
    elif class_units:
        terms[:, -class_units:] = -(rows[:, -class_units:] + 1) * log_softmax(
            outputs[:, -class_units:], axis=1
        )
    return (terms * known * (letters == "o")).sum() / len(rows)


def flatten(networks, index):
    return np.concatenate(
        [networks.weights[index].ravel(), networks.hidden_bias[index], networks.output_bias[index]]
    )


@pytest.mark.parametrize(
    ("activation", "structures", "class_units"),
    [
        ("sigmoid", ["io-oii", "oo-ioi"], 0),
        ("relu", ["iiiiio", "i-ii-o"], 1),
        ("squareplus", ["ioiooo", "i-oooo"], 3),
        ("squareplus", ["oioooi", "ii-ooo"], 0),
    ],
)
def test_agrees_with_textbook_adamw(activation, structures, class_units):
    rng, replicas, steps, size = np.random.default_rng(0), 2, 4, 5
    letters = np.repeat([list(structure) for structure in structures], replicas, axis=0)
    count = len(letters)
    start = Networks(
        letters == "i",
        letters == "o",
        rng.normal(size=(count, UNITS, HIDDEN)) * (letters != "-")[:, :, None],
        rng.normal(size=(count, HIDDEN)),
        rng.normal(size=(count, UNITS)) * (letters == "o"),
        np.zeros((count, UNITS)),
    )
    rows = rng.normal(size=(steps, replicas, size, UNITS))
    known = rng.random(rows.shape) > 0.2
    if class_units:
        labels = rng.integers(max(2, class_units), size=rows.shape[:-1])
        rows[..., -class_units:] = np.where(labels[..., None] == np.arange(class_units), 1, -1)
        known[..., -class_units:] = True
    used = (np.flatnonzero((letters == side).any(axis=0)) for side in "io")
    wiring = Wiring(*used, activation, class_units)
    rates, decays, schedule = rng.uniform(0.01, 0.1, count), rng.uniform(0, 1, count), rng.random(steps)

    adam = Adam(start, wiring, rates, decays)
    y, is_known = (cells[..., wiring.outputs].mT.astype(float) for cells in (rows, known))
    adam.learn(Batches(with_ones(rows, wiring.inputs), y, is_known), schedule)

    for index in range(count):
        flat, first, second = flatten(start, index), 0, 0
        is_weight = np.arange(len(flat)) < UNITS * HIDDEN
        for step in range(steps):
            at = (
                letters[index],
                rows[step, index % replicas],
                known[step, index % replicas],
                activation,
                class_units,
            )
            gradient = (
                np.array([loss(flat + d, *at) - loss(flat - d, *at) for d in 1e-5 * np.eye(len(flat))]) / 2e-5
            )
            first = BETA_1 * first + (1 - BETA_1) * gradient
            second = BETA_2 * second + (1 - BETA_2) * gradient**2
            move = (
                first / (1 - BETA_1 ** (step + 1)) / (np.sqrt(second / (1 - BETA_2 ** (step + 1))) + EPSILON)
            )
            flat = flat - schedule[step] * rates[index] * (move + decays[index] * is_weight * flat)
        np.testing.assert_allclose(flatten(adam.networks(), index), flat, atol=1e-6)


def test_the_group_lasso_shortens_each_inputs_weights_and_zeroes_short_ones():
    is_input = np.array([[True, True, False]])
    weights = np.array([[[3.0, 4.0], [0.3, 0.4], [0.0, 0.0]]]) * np.sqrt(2)  # root mean squares 5 and 0.5
    start = Networks(is_input, ~is_input, weights, np.zeros((1, 2)), np.zeros((1, 3)), np.zeros((1, 3)))
    adam = Adam(start, Wiring(np.arange(2), np.array([2])), np.full(1, 0.5), np.zeros(1), np.full(1, 0.5))
    adam.learn(
        Batches(np.ones((4, 1, 2, 3)), np.zeros((4, 1, 1, 2)), None), np.ones(4)
    )  # with no error at all
    np.testing.assert_allclose(adam.networks().weights[0, :2], [weights[0, 0] * 4 / 5, [0, 0]])
