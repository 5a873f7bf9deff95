"""A Gaussian process that predicts a genome's score from its coordinates (Rasmussen and Williams, 2006).

Its kernel is the sum of a Matérn 3/2 over all genes, which learns how they interact, and an effect of each
gene alone (Duvenaud, Nickisch and Rasmussen, 2011), which carries over to genomes unlike any tried.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cholesky, lapack
from scipy.special import ndtri

from evo_core.space.interface import Axis
from evo_core.types import Floats

WAVES = np.arange(1, 5)  # an ordered gene's own effect is a sum of these cosines
LEAST_NOISE = 1e-6  # as a share of the variance; it keeps the covariance positive definite
UNTRIED = 0.5  # the score expected far from all trials: a little worse than theirs, since they were chosen
LINEAR = 2 / 3  # the share of the losses, from the best up, whose gaps `warped` keeps
RANKS = 0.1


def warped(losses: Floats) -> Floats:
    """Return losses on a scale that suits a Gaussian process: in their order, around 0, with a spread of 1.

    The worse ones become the normal quantiles of their ranks, which makes outliers and failures harmless.
    The better ones keep their gaps, since ranks would turn a smooth minimum into a spike. This is close to
    the half-rank warping of Vizier (Song and others, 2024).
    """
    levels, level, counts = np.unique(losses, return_inverse=True, return_counts=True)
    scores: Floats = ndtri((np.cumsum(counts) - counts / 2) / len(losses))[level]
    pivot = min(np.searchsorted(np.cumsum(counts), LINEAR * len(losses)), np.isfinite(levels).sum() - 1)
    if (better := level < pivot).any():
        gaps = levels[pivot] / 2 - losses[better] / 2  # halves cannot overflow
        gaps /= gaps.max()
        start = scores[level == pivot][0]
        linear = start - gaps * np.linalg.norm(start - scores[better]) / np.linalg.norm(gaps)
        # A trace of the ranks keeps the best apart even if the pivot is a loss that blew up.
        scores[better] = (1 - RANKS) * linear + RANKS * scores[better]
    return scores


class Features(NamedTuple):
    """Genomes as the two parts of the kernel see them."""

    places: Floats  # (genomes, place columns): the Matérn part goes by the distance between these
    effects: Floats  # (genomes, effect columns): the additive part is linear in these


class Kernel:
    """How alike the scores of two genomes are expected to be.

    Its parameters are logarithms: each axis's weight in the distance, each axis's own variance, the
    variance of the Matérn part, and that of the noise.
    """

    def __init__(self, axes: Sequence[Axis], rows: Floats) -> None:
        self.size = len(axes)
        self._ordered = np.flatnonzero([axis.ordered for axis in axes])
        self._conditional = self._ordered[np.isnan(rows[:, self._ordered]).any(axis=0)]
        levels = [
            (at, level)
            for at, axis in enumerate(axes)
            if not axis.ordered
            for level in axis.grid or np.unique(rows[:, at])
        ]
        self._categories = np.array([at for at, _ in levels], dtype=np.intp)
        self._levels = np.array([level for _, level in levels])
        self.place_axes = np.concatenate([self._ordered, self._conditional, self._categories])
        self.effect_axes = np.concatenate([np.tile(self._ordered, len(WAVES)), self._categories])
        self.prior = np.log([8 / self.size] * self.size + [0.5 / self.size] * self.size + [0.5, 0.05])
        self.prior[self._ordered] += np.log(3)  # random values lie closer on a line than in categories

    def features(self, rows: Floats) -> Features:
        """Return the unweighted features of genomes."""
        ordered = rows[:, self._ordered]
        active = ~np.isnan(ordered)
        ordered = np.where(active, ordered - 0.5, 0)
        categories = (rows[:, self._categories] == self._levels) * np.sqrt(0.5)  # two levels lie 1 apart
        waves = [np.ones_like(ordered), np.cos(np.pi * (ordered + 0.5))]
        for _ in WAVES[1:]:
            waves.append(2 * waves[1] * waves[-1] - waves[-2])  # Chebyshev's recurrence for cos(kx)
        return Features(
            np.hstack([ordered, 0.5 * np.isnan(rows[:, self._conditional]), categories]),
            np.hstack([*(active * waves[k] / k for k in WAVES), categories]),
        )

    def weighted(self, features: Features, parameters: Floats) -> Features:
        """Return features scaled so that `covariance` can take them."""
        roots = np.exp(parameters / 2)
        return Features(
            features.places * roots[self.place_axes], features.effects * roots[self.size + self.effect_axes]
        )

    def tuned(self, rows: Floats, targets: Floats, start: Floats, steps: int) -> Floats:
        """Return parameters that explain the trials better, by steps up the posterior's gradient."""
        features, parameters = self.features(rows), start
        rates, last = np.full(len(start), 0.3), np.zeros(len(start))
        precision = np.r_[np.ones(len(start) - 1), 0.25]  # of the normal prior; least is known of the noise
        for _ in range(steps):
            slope = self.gradient(features, targets, parameters) - precision * (parameters - self.prior)
            rates *= np.where(slope * last < 0, 0.5, 1.1)  # slow down after overshooting, as Rprop does
            parameters, last = np.minimum(parameters + rates * np.clip(slope, -1, 1), 16), slope
        return parameters

    def gradient(self, features: Features, targets: Floats, parameters: Floats) -> Floats:
        """Return the log likelihood's gradient: half the trace of (aa' − K⁻¹) dK, with a = K⁻¹y."""
        places, effects = self.weighted(features, parameters)
        variance, noise = np.exp(parameters[-2:])
        distances = _distances(places, places)
        decay = variance * np.exp(-distances)
        matern = (1 + distances) * decay
        whitener = _whitener(matern + effects @ effects.T, noise)
        inverse = whitener.T @ whitener
        alpha = inverse @ targets
        misfit = (alpha @ alpha.T / targets.shape[1] - inverse) / 2
        pull = misfit * decay  # the Matérn part falls by 3/2 decay for each unit of squared distance
        by_place = -3 * (pull.sum(axis=0) @ places**2 - (places * (pull @ places)).sum(axis=0))
        by_effect = (effects * (misfit @ effects)).sum(axis=0)
        return np.concatenate(
            [
                np.bincount(self.place_axes, by_place, self.size),
                np.bincount(self.effect_axes, by_effect, self.size),
                [np.vdot(misfit, matern), noise * np.trace(misfit)],
            ]
        )


class Forecast(NamedTuple):
    """What a surrogate expects of some genomes."""

    means: Floats  # (genomes, targets)
    variances: Floats  # (genomes,)
    features: Features
    explained: Floats  # (genomes, trials): the prior covariance falls by the products of these rows


class Surrogate:
    """The Gaussian process, given the trials.

    A `trend`, such as another run's surrogate, gives the first targets' prior means, as far as the trials
    bear it out. This is stacking, as in Vizier (Golovin and others, 2017).
    """

    def __init__(
        self,
        kernel: Kernel,
        parameters: Floats,
        rows: Floats,
        targets: Floats,
        trend: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self._kernel, self._parameters, self._trend = kernel, parameters, trend
        self._variance, noise = np.exp(parameters[-2:])
        self.noise = noise + LEAST_NOISE * self._variance
        self._known = kernel.weighted(kernel.features(rows), parameters)
        self._whitener = _whitener(self._covariance(self._known, self._known), noise)
        self.residuals = targets.copy()  # what the trend leaves to explain
        if trend:
            self._centre = (expected := trend(rows)).mean(axis=0)
            count = len(self._centre)
            x, y = self._whitener @ (expected - self._centre), self._whitener @ targets[:, :count]
            self._slopes = ((x * y).sum(axis=0) + 1) / ((x * x).sum(axis=0) + 1)  # with a prior of N(1, 1)
            self.residuals[:, :count] -= self._slopes * (expected - self._centre)
        self._whitened = self._whitener @ (self.residuals - UNTRIED)

    def means(self, rows: Floats) -> Floats:
        """Return the posterior means alone, which cost less than a forecast."""
        features = self._kernel.weighted(self._kernel.features(rows), self._parameters)
        weights = self._whitener.T @ self._whitened
        return self._with_trend(self._covariance(features, self._known) @ weights, rows)

    def forecast(self, rows: Floats) -> Forecast:
        """Return the posterior of some genomes."""
        features = self._kernel.weighted(self._kernel.features(rows), self._parameters)
        covariance = self._covariance(features, self._known)
        explained = blas.dtrmm(1.0, self._whitener, covariance.T, lower=True, overwrite_b=True).T
        variances = self._variance + _squares(features.effects) - _squares(explained)
        means = self._with_trend(explained @ self._whitened, rows)
        return Forecast(means, np.maximum(variances, 0), features, explained)

    def _with_trend(self, means: Floats, rows: Floats) -> Floats:
        if self._trend:
            means[:, : len(self._slopes)] += self._slopes * (self._trend(rows) - self._centre)
        return means + UNTRIED

    def covariances(self, forecast: Forecast) -> Floats:
        """Return the posterior covariance of each pair of genomes."""
        prior = self._covariance(forecast.features, forecast.features)
        return prior - forecast.explained @ forecast.explained.T

    def _covariance(self, these: Features, those: Features) -> Floats:
        distances = _distances(these.places, those.places)
        covariance: Floats = np.exp(np.log(self._variance) - distances)
        distances += 1
        covariance *= distances
        covariance += these.effects @ those.effects.T
        return covariance


def _squares(rows: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->i", rows, rows)
    return squares


def _distances(these: Floats, those: Floats) -> Floats:
    """Times √3, as the Matérn kernel takes them."""
    squares = these @ (-6 * those.T)
    squares += 3 * _squares(these)[:, None]
    squares += 3 * _squares(those)
    distances: Floats = np.sqrt(np.abs(squares, out=squares), out=squares)  # rounding can go below zero
    return distances


def _whitener(covariance: Floats, noise: float) -> Floats:
    """The inverse of the Cholesky factor of a covariance, to which the noise is added in place."""
    covariance.flat[:: len(covariance) + 1] += noise + LEAST_NOISE * covariance.diagonal().max()
    factor = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    inverse: Floats = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return inverse
