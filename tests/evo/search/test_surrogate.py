import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from evo.report.genes import gene_importances
from evo.search.surrogate import UNTRIED, Kernel, Surrogate, warped
from evo_core.space.interface import Axis

AXES = [Axis("x", True), Axis("y", True), Axis("kind", False)]


def covariance(one, other, parameters):
    """The kernel, written out for one pair. `y` can be inactive."""
    weights, variances, variance = *np.exp(parameters[:6]).reshape(2, 3), np.exp(parameters[6])
    idle = np.isnan([one[1], other[1]])
    gaps = (np.nan_to_num(one, nan=0.5) - np.nan_to_num(other, nan=0.5)) ** 2
    gaps[1:] = gaps[1] + 0.25 * (idle[0] != idle[1]), one[2] != other[2]
    distance = np.sqrt(3 * weights @ gaps)
    own = np.nan_to_num(sum(np.cos(k * np.pi * one) * np.cos(k * np.pi * other) / k**2 for k in range(1, 5)))
    own[2] = 0.5 * (one[2] == other[2])
    return variance * (1 + distance) * np.exp(-distance) + variances @ own


def test_the_gradient_is_that_of_the_likelihood():
    rng = np.random.default_rng(0)
    rows, targets = np.c_[rng.random((9, 2)), rng.integers(3, size=9)], rng.normal(size=(9, 2))
    rows[:3, 1] = np.nan
    kernel, parameters = Kernel(AXES, rows), rng.normal(-1, 0.5, size=8)

    def likelihood(at):
        matrix = np.array([[covariance(a, b, at) for a in rows] for b in rows]) + np.exp(at[-1]) * np.eye(9)
        return multivariate_normal(cov=matrix).logpdf(targets.T).mean()

    gradient = kernel.gradient(kernel.features(rows), targets, parameters)
    assert gradient == pytest.approx(approx_fprime(parameters, likelihood), rel=1e-3, abs=1e-4)


def test_the_posterior_is_scikit_learns():
    rng = np.random.default_rng(0)
    rows, targets, new = rng.random((15, 2)), rng.normal(size=(15, 1)), rng.random((5, 2))
    parameters = np.log([4, 0.25, 1e-12, 1e-12, 2, 0.1])
    surrogate = Surrogate(Kernel(AXES[:2], rows), parameters, rows, targets)
    oracle = GaussianProcessRegressor(2 * Matern([0.5, 2], nu=1.5), alpha=0.1, optimizer=None)
    means, covariances = oracle.fit(rows, targets - UNTRIED).predict(new, return_cov=True)
    forecast = surrogate.forecast(new)
    assert forecast.means[:, 0] == pytest.approx(means + UNTRIED, abs=1e-4)
    assert forecast.variances == pytest.approx(covariances.diagonal(), abs=1e-4)
    assert surrogate.covariances(forecast) == pytest.approx(covariances, abs=1e-4)


@pytest.mark.parametrize(
    "losses",
    [
        [1, 2, 3, 4, 5, 6, 7, 1e300],
        [-1e308, 0, 1, 2, 1e308, 1.5e308, np.inf],
        [1, 2, *[np.inf] * 9],
        [0, 0, 0, 0, 0, 0, 0, 1],
        [3, 3, 3],
        [np.inf, np.inf],
    ],
)
def test_warped_losses_are_moderate_and_keep_their_order(losses):
    scores = warped(np.array(losses, dtype=float))
    assert np.abs(scores).max() < 4
    assert (np.diff(scores) >= 0).all()
    assert (scores[0] < scores[-1]) == (losses[0] < losses[-1])


def test_importances_find_interactions_and_failures():
    rng = np.random.default_rng(0)
    genes = pd.DataFrame(
        {
            "idle": rng.random(120),
            "a": rng.choice([True, False], 120),
            "b": rng.choice(["x", "y"], 120),
            "rate": 10 ** rng.uniform(-6, 0, 120),
            "sometimes": np.where(rng.random(120) < 0.5, rng.random(120), np.nan),
            "fixed": [[1, 2]] * 120,
        }
    )
    shares = gene_importances(genes, np.where(genes.rate > 0.05, np.nan, genes.a ^ (genes.b == "x")))
    assert shares.sum() == pytest.approx(1)
    assert shares[["a", "b", "rate"]].min() > 0.1
    assert shares[["idle", "sometimes"]].max() < 0.03 and "fixed" not in shares


def test_too_little_to_go_on_gives_no_importances():
    genes = pd.DataFrame({"x": range(20)})
    assert gene_importances(genes[:5], range(5)).empty
    assert gene_importances(genes, [1.0] * 20).empty
    assert gene_importances(genes * 0, range(20)).empty
