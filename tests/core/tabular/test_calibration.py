"""The curve that calibrates an ensemble, against chances that are known."""

import numpy as np
import pytest
from scipy.special import expit

from evo_core.tabular.calibration import fit_slopes, tempered


def drawn(floor, seed=0, rows=6000):
    """Predictions, the true chances, which stay `floor` away from certainty, and labels."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(0, 3, rows)
    chances = floor + (1 - 2 * floor) * expit(scores * (3 if floor else 1))
    return expit([-scores, scores]), chances, (rng.random(rows) < chances).astype(int)


def test_the_curve_finds_a_floor_of_noise_and_keeps_the_order_of_rows():
    predicted, chances, labels = drawn(0.08)
    calibrated = tempered(predicted, 0.8, fit_slopes(predicted, labels, 0.8, None))[1]
    assert (
        np.abs(calibrated - chances).mean() < 0.03 < np.abs(tempered(predicted, 0.8)[1] - chances).mean() / 2
    )
    assert np.array_equal(calibrated.argsort(), predicted[1].argsort())


@pytest.mark.parametrize("rows", [3, 100, 6000])
def test_true_chances_get_no_curve(rows):
    for predicted, _, labels in (drawn(0, seed, rows) for seed in range(5)):
        assert fit_slopes(predicted, labels, 1.0, None) == ()


def test_rows_of_no_weight_leave_the_curve_alone():
    predicted, _, labels = drawn(0.08)
    weights = np.where(np.arange(6000) < 5000, 1, 1e-12)
    flipped = fit_slopes(predicted, np.where(weights < 1, 1 - labels, labels), 0.8, weights)
    assert flipped and flipped == pytest.approx(
        fit_slopes(predicted[:, :5000], labels[:5000], 0.8, None), abs=1e-3
    )
