"""The batched mathematics against the plain network."""

from dataclasses import astuple, replace
from itertools import product

import numpy as np
import pytest

from benchmarks.plain_network import PlainNetwork
from evo_core.families.paper.inference import TOLERANCE, infer
from evo_core.families.paper.online import train_online
from evo_core.learners.roles import fault
from evo_core.nn.stack import SILENT, Networks

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in exp")  # a silent unit's, by design

IS_TARGET = np.array([False, False, False, True, True])
STRUCTURES = [
    roles + sides
    for roles in map("".join, product("io-", repeat=3))
    for sides in ("oo", "ii", "io", "oi")
    if fault(roles, sides) is None
]


def make_stack(structures, dtype=np.float64, width=4):
    rng = np.random.default_rng(0)
    letters = np.array([list(structure) for structure in structures])
    hidden = rng.integers(1, width + 1, len(letters))
    live = np.arange(width) < hidden[:, None]

    def draw(*shape):
        return rng.uniform(-0.8, 0.8, shape).astype(dtype)

    weights = draw(*letters.shape, width) * (letters != "-")[:, :, None] * live[:, None]
    hidden_bias = np.where(live, draw(len(letters), width), SILENT)
    output_bias = draw(*letters.shape) * (letters == "o")
    networks = Networks(
        letters == "i", letters == "o", weights, hidden_bias, output_bias, draw(*letters.shape)
    )
    return networks, hidden, rng.uniform(0.01, 0.3, len(letters))


def make_rows(count, holes, units=5, dtype=np.float64):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(count, units)).astype(dtype)
    rows[rng.random(rows.shape) < holes] = np.nan
    return rows


@pytest.mark.parametrize("holes", [0, 0.3])
def test_training_agrees_with_the_plain_network_for_every_role(holes):
    networks, hidden, rates = make_stack(STRUCTURES)
    rows, order = make_rows(20, holes), np.random.default_rng(2).integers(20, size=60)
    trained = train_online(networks, rows, order, rates)
    for index, rate in enumerate(rates):
        plain = PlainNetwork.copy_of(networks, index, hidden[index])
        for row in rows[order]:
            plain.train_example(row, rate)
        ours = PlainNetwork.copy_of(trained, index, hidden[index])
        for got, wanted in zip(astuple(ours), astuple(plain), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-9)
        assert not trained.weights[index, :, hidden[index] :].any()


@pytest.mark.parametrize(("holes", "steps", "every"), [(0, 30, 1), (0.3, 30, 1), (0.3, 400, 7)])
def test_inference_agrees_with_the_plain_network_for_every_role(holes, steps, every):
    networks, hidden, _ = make_stack(STRUCTURES[::every])
    rows = make_rows(6, holes)
    inferred = infer(networks, rows, IS_TARGET, steps=steps, tolerance=0)
    for index in range(len(networks)):
        plain = PlainNetwork.copy_of(networks, index, hidden[index])
        wanted = [plain.infer(row, IS_TARGET, 0.1, steps) for row in rows]
        np.testing.assert_allclose(inferred[index].T, wanted, rtol=0, atol=1e-9)


def test_dropping_settled_rows_stays_near_the_full_inference():
    networks, _, _ = make_stack(STRUCTURES[::5])
    networks, rows = replace(networks, weights=3 * networks.weights), make_rows(150, 0.2)
    gap = np.abs(infer(networks, rows, IS_TARGET) - infer(networks, rows, IS_TARGET, tolerance=0))
    assert 0 < np.quantile(gap, 0.999) < 3 * TOLERANCE


@pytest.mark.parametrize("holes", [0, 0.2])
def test_a_network_gets_the_same_bits_alone_and_beside_a_diverging_one(holes):
    letters = np.random.default_rng(3).choice(list("io-"), (13, 30))
    letters[:, 0], letters[:, -1] = "o", "i"
    networks, _, rates = make_stack(map("".join, letters), np.float32, width=8)
    rates[4] = 1e4
    rows, order, is_target = make_rows(70, holes, 30, np.float32), np.arange(70), np.arange(30) == 29
    with np.errstate(all="ignore"):
        together = train_online(networks, rows, order, rates)
        inferred = infer(together, rows, is_target)
    assert together.is_finite().tolist() == [index != 4 for index in range(13)]
    for index in (0, 3, 5, 12):
        alone = train_online(networks[index : index + 1], rows, order, rates[index : index + 1])
        assert alone.weights.dtype == np.float32
        assert np.array_equal(alone.weights[0], together.weights[index])
        assert np.array_equal(infer(alone, rows, is_target)[0], inferred[index])
