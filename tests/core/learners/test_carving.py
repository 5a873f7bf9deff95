"""Gradients, RBMs, the optimiser, growth and pruning, each against an independent oracle."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, log_softmax, logsumexp

from evo_core.learners.carving import learner
from evo_core.learners.carving.batches import BatchLoader, Examples
from evo_core.learners.carving.carve import Rule, carve
from evo_core.learners.carving.genes import CarvingGenes
from evo_core.learners.carving.predictor import Basis
from evo_core.learners.carving.pretraining import Machine, ridge_readout, train_autoencoder, train_rbm
from evo_core.learners.carving.training import fit_network, prune, pulls, settle, shrink, widen, with_units
from evo_core.nn.activations import ACTIVATIONS
from evo_core.nn.adam import schedule
from evo_core.nn.backprop import Backprop, row_losses
from evo_core.nn.layers import Layer, Network, glorot
from evo_core.nn.optimiser import Optimiser, Schedule

GENOME = CarvingGenes(depth=1, width=8, steps=100, learning_rate=0.05, start="ridge")
PLAIN = {
    "sigmoid": expit,
    "relu": lambda v: v.clip(0),
    "squareplus": lambda v: v + np.hypot(v, 1) - 1,
    "silu": lambda v: v * expit(v),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def random_network(sizes, activation, rng):
    shapes = itertools.pairwise(sizes)
    return Network([Layer(rng.normal(size=each), rng.normal(size=each[1])) for each in shapes], activation)


def random_rows(rng, count=30):
    return rng.normal(size=(count, 3)), np.eye(2)[rng.integers(2, size=count)]


def plain_loss(network, x, y, has_classes=True, masks=(1, 1)):
    for (weights, bias), mask in zip(network.layers[:-1], masks, strict=False):
        x = PLAIN[network.activation](x @ weights + bias) * mask
    outputs = x @ network.layers[-1].weights + network.layers[-1].bias
    return -(log_softmax(outputs, axis=1) * y).sum() if has_classes else np.nansum((outputs - y) ** 2) / 2


def central_differences(loss, parameters):
    slopes = np.empty_like(parameters)
    for at in np.ndindex(parameters.shape):
        parameters[at] += 1e-6
        above = loss()
        parameters[at] -= 2e-6
        slopes[at] = (above - loss()) / 2e-6
        parameters[at] += 1e-6
    return pytest.approx(slopes, abs=1e-6)


def training_set_of(x, labels, batch_size=16, **more):
    x, y = x.astype(np.float32), np.eye(labels.max() + 1, dtype=np.float32)[labels]
    return Examples(x, y, labels, True, Basis.learn(x, 0), batch_size, **more)


def states(count):
    return np.array(list(itertools.product([0.0, 1.0], repeat=count)))


def minus_energies(machine):
    """(visible states, hidden states)"""
    v, h = map(states, machine.weights.shape)
    return (v @ machine.back_bias)[:, None] + h @ machine.bias + v @ machine.weights @ h.T


def random_machine(rng):
    return Machine(rng.normal(size=(4, 3)), rng.normal(size=3), rng.normal(size=4), bounded=True)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("has_classes", "sizes"), [(True, [3, 4, 1, 2]), (False, [3, 4, 3, 2])])
def test_gradients_match_central_differences(activation, has_classes, sizes, rng):
    x, y = random_rows(rng, 6)
    y[0, 0] = y[0, 0] if has_classes else np.nan
    masks = [2.0 * rng.integers(2, size=(6, width)) for width in sizes[1:-1]]
    backprop = Backprop(random_network(sizes, activation, rng), 6, has_classes)
    network = backprop.network
    expected = central_differences(lambda: plain_loss(network, x, y, has_classes, masks), backprop.parameters)
    assert backprop.gradient(x, y, masks) == expected
    losses = row_losses(network.outputs(x), y, has_classes)
    assert losses.sum() == pytest.approx(plain_loss(network, x, y, has_classes))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_tied_autoencoders_gradient_matches_central_differences(activation, rng):
    (parameters, machine), given, wanted = random_machine(rng).flattened(), *rng.random((2, 5, 4))
    gradient, into = machine.flattened()

    def loss():
        hidden = PLAIN[activation](given @ machine.weights + machine.bias)
        logits = hidden @ machine.weights.T + machine.back_bias
        return (np.logaddexp(0, logits) - wanted * logits).sum()

    machine.reconstruction(given, wanted, activation, into)
    assert gradient == central_differences(loss, parameters)


def test_an_rbms_conditionals_and_marginal_follow_from_its_energy(rng):
    machine, v, h = random_machine(rng), states(4), states(3)
    joint = np.exp(minus_energies(machine))
    assert machine.up(v) == pytest.approx(joint @ h / joint.sum(axis=1)[:, None])
    assert machine.down(h) == pytest.approx(joint.T @ v / joint.sum(axis=0)[:, None])
    softplus = -np.log1p(-machine.up(v))
    assert joint.sum(axis=1) == pytest.approx(np.exp(v @ machine.back_bias + softplus.sum(axis=1)))


def test_contrastive_divergence_averages_to_one_exact_gibbs_step(rng):
    machine, v, h, count = random_machine(rng), states(4), states(3), 40_000
    joint = np.exp(minus_energies(machine))
    up, down = joint / joint.sum(axis=1, keepdims=True), joint / joint.sum(axis=0)
    change = down @ up[5] - np.eye(16)[5]  # in the visible states' probabilities, starting from state 5
    gradient, into = machine.flattened()
    machine.divergence(np.tile(v[5], (count, 1)), rng.random((count, 3)), rng.random((count, 4)), into)
    expected = [*((v.T * change) @ up @ h).ravel(), *(change @ up @ h), *(change @ v)]
    assert gradient / count == pytest.approx(expected, abs=0.01)


def test_a_trained_rbm_puts_its_mass_on_the_data(rng):
    patterns = [0b110000, 0b001100, 0b000011]
    x = states(6)[patterns * 10].astype(np.float32)
    machine = train_rbm(carve(x, 4, Rule(share=0.3), rng), x, Schedule(600, 0.05), 16, rng)
    marginal = logsumexp(minus_energies(machine), axis=1)
    assert np.exp(marginal - logsumexp(marginal))[patterns].sum() > 0.8  # independent pixels give 0.07


@pytest.mark.parametrize("bounded", [True, False])
def test_an_autoencoder_learns_a_code_that_holds_its_inputs(bounded, rng):
    x = np.repeat(rng.integers(2, size=(200, 2)), 8, axis=1) * 0.8 + 0.2 * rng.random((200, 16))
    x = (x if bounded else 4 * x - 2).astype(np.float32)
    start = Layer(np.eye(16, 4, dtype=np.float32), np.zeros(4, np.float32))  # blind to the second factor

    def unexplained(layer):
        code = layer.respond(x, "sigmoid")
        return np.square(ridge_readout(code, x).drive(code) - x).mean() / x.var()

    assert unexplained(train_autoencoder(start, x, "sigmoid", Schedule(300, 0.05), 16, rng)) < 0.2
    assert unexplained(start) > 0.4  # half of the variance


def test_the_optimiser_is_adam_across_its_blocks(rng):
    parameters, expected, first, second = np.zeros((4, 30_000))
    optimiser = Optimiser(parameters, 0, Schedule(10, 0.1), rows=4)
    for count, share in enumerate(schedule(10), 1):
        mean = rng.normal(size=len(parameters))
        optimiser.step(4 * mean)
        first, second = 0.9 * first + 0.1 * mean, 0.99 * second + 0.01 * mean**2
        expected -= 0.1 * share * first / (1 - 0.9**count) / (np.sqrt(second / (1 - 0.99**count)) + 1e-8)
    np.testing.assert_allclose(parameters, expected, atol=1e-9)


def test_decay_shrinks_weights_and_spares_biases():
    parameters = np.ones(2)
    optimiser = Optimiser(parameters, 1, Schedule(800, 0.001, decay=1.0), rows=1)
    for _ in range(800):
        optimiser.step(np.zeros(2))
    assert parameters == pytest.approx([np.prod(1 - 0.001 * schedule(800)), 1], rel=0.01)


@pytest.mark.parametrize(("amount", "expected"), [(1, [2.4, 3.2]), (5, [0, 0]), (9, [0, 0])])
def test_the_shrink_step(amount, expected):
    outgoing = np.array([[3.0, 4.0], [0, 0]])
    shrink(outgoing, amount)
    np.testing.assert_allclose(outgoing, [expected, [0, 0]])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_settling_never_raises_the_objective_and_gives_exact_zeros(activation, rng):
    (x, y), network, objectives = random_rows(rng), random_network([3, 6, 5, 2], activation, rng), []
    for _ in range(40):
        penalty = sum(np.linalg.norm(layer.weights, axis=1).sum() for layer in network.layers[1:])
        objectives.append(plain_loss(network, x, y) / len(x) + 0.2 * penalty)
        network = settle(network, x, y, True, 0.2, steps=1)
    assert (np.diff(objectives) <= 1e-12).all()
    assert sum(prune(network).widths) < 11


@pytest.mark.parametrize("depth", [0, 1])
def test_a_candidates_pull_is_the_gradient_of_its_centred_activations(depth, rng):
    (x, y), network = random_rows(rng), random_network([3, 4, 3, 2], "sigmoid", rng)
    below, backprop = network.hidden(x, depth), Backprop(network, len(x), True)
    backprop.gradient(x, y)
    unit = glorot(below, 1, rng)
    h, wider = unit.respond(below, "sigmoid"), with_units(network, depth, unit)
    above = wider.layers[depth + 1]

    def loss():
        layers = list(wider.layers)
        layers[depth + 1] = Layer(above.weights, above.bias - h.mean() * above.weights[-1])
        return plain_loss(replace(wider, layers=layers), x, y) / len(x)

    expected = np.linalg.norm(central_differences(loss, above.weights[-1]).expected)
    assert pulls(h, backprop.deltas[depth + 1]) == pytest.approx([expected], rel=1e-5)


@pytest.mark.parametrize("start", ["ridge", "logistic", "pair", "random"])
def test_growing_and_pruning_leave_the_predictions_alone(start, rng):
    (x, y), network = random_rows(rng), random_network([3, 7, 3, 2], "sigmoid", rng)
    genome = GENOME.model_copy(update={"depth": 2, "start": start})
    wider = widen(network, x, y, True, None, genome, rng)
    assert (wider.widths, prune(wider).widths) == ([8, 5], [7, 3])
    for changed in (wider, prune(wider)):
        np.testing.assert_allclose(changed.outputs(x), network.outputs(x), rtol=0, atol=1e-12)
    assert widen(network, x, y, True, None, genome.model_copy(update={"sparsity": 9}), rng).widths == [7, 3]


def test_pruning_reaches_down_and_keeps_a_unit_in_each_layer(rng):
    network = random_network([3, 4, 3, 2], "relu", rng)
    network.layers[2].weights[0], network.layers[1].weights[1, 1:] = 0, 0  # unit 1 feeds only an idle unit
    assert prune(network).widths == [3, 2]
    network.layers[2].weights[:] = 0
    assert prune(network).widths[1] == 1


def test_one_unit_grows_to_solve_xor():
    labels = np.array([0, 1, 1, 0] * 4)
    training_set = training_set_of(np.tile(states(2), (4, 1)), labels)
    genome = GENOME.model_copy(update={"width": 7, "steps": 320, "growth": True, "sparsity": 0.003})
    restarts = [fit_network(genome, training_set, np.random.default_rng(seed)) for seed in range(3)]
    x = training_set.basis.project(training_set.x)
    assert all(trained.history[0] == [1] for trained in restarts)
    assert any((trained.network.outputs(x).argmax(axis=1) == labels).all() for trained in restarts)


def test_growth_stops_after_three_rounds_without_gain_and_keeps_the_best(rng):
    x, losses = rng.normal(size=(60, 2)), iter([3, 1, 2, 2, 2, 0])
    genome = GENOME.model_copy(update={"growth": True, "sparsity": 1e-4})
    trained = fit_network(genome, training_set_of(x, 1 * (x.prod(axis=1) > 0)), rng, lambda _: next(losses))
    assert len(trained.history) == 6
    assert trained.network.widths == trained.history[2] != trained.history[-1]


def test_a_round_is_picked_on_rows_that_growth_does_not_learn_from(rng, monkeypatch):
    """The last fifth has the opposite labels, so there a network that fits the rest loses to a guess."""
    x = rng.normal(size=(100, 2))
    labels = 1 * ((x[:, 0] > 0) != (np.arange(100) >= 80))
    seen = {}

    def watched(genes, examples, rng, loss, growth_set):
        seen.update(rows=growth_set.x, loss=loss(fit_network(GENOME, growth_set, rng).network))

    monkeypatch.setattr(learner, "fit_network", watched)
    examples = training_set_of(x, labels)
    learner._grown(GENOME.model_copy(update={"growth": True}), examples, np.arange(100) / 100, rng)
    assert np.array_equal(seen["rows"], examples.x[:80]) and seen["loss"] > np.log(2)


def test_a_layer_that_is_far_too_wide_shrinks(rng):
    x = rng.normal(size=(100, 2))
    training_set = training_set_of(x, 1 * (x[:, 0] > 0))
    genome = GENOME.model_copy(update={"width": 128, "steps": 400, "growth": True, "sparsity": 0.03})
    trained = fit_network(genome, training_set, rng)
    assert trained.network.widths[0] <= trained.history[0][0] / 4
    assert (
        trained.network.outputs(training_set.basis.project(x)).argmax(axis=1) == training_set.labels
    ).mean() > 0.95


def test_a_shift_moves_an_image_by_at_most_its_reach(rng):
    image = np.zeros((5, 7, 2))
    image[2, 3, 1] = 1
    training_set = training_set_of(image.reshape(1, -1), np.array([1]), 200, image_shape=image.shape)
    [(x, _, _)] = BatchLoader(training_set, GENOME.model_copy(update={"shift": 1}), rng).batches(1, [])
    lit = np.argwhere((x + training_set.basis.centre).reshape(-1, *image.shape))[:, 1:]
    assert set(map(tuple, lit)) == set(itertools.product([1, 2, 3], [2, 3, 4], [1]))
