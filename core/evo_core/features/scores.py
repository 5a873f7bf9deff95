"""Sparse linear models fitted in every inner fold, and stacked (Wolpert, 1992) into one calibrated score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax, logit

from evo_core.features.solver import losses, solve
from evo_core.features.source import Sample, Source
from evo_core.types import Floats, Indices

_STRETCHES = np.array([1 / 8, 1 / 4, 1 / 2, 1, 2], np.float32)
_STACKED_CELLS = 200_000  # rows times outputs; plenty for a few weights


@dataclass(frozen=True, eq=False)
class Member:
    """One linear model."""

    coefficients: Floats  # (columns, outputs), from all rows
    intercepts: Floats  # (outputs,)
    out_of_fold: Floats  # (rows, outputs)


@dataclass(frozen=True, eq=False)
class Problem:
    """A sample's targets, with numbers standardised. Each class is fitted against the rest."""

    sample: Sample
    y: Floats  # (rows, outputs)
    has_classes: bool
    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, source: Source, sample: Sample) -> Self:
        y = source.targets(sample.rows)
        centres, spreads = np.zeros(source.width), np.ones(source.width)
        if not source.has_classes:
            centres = np.average(y, 0, sample.weights)
            spreads = np.sqrt(np.average((y - centres) ** 2, 0, sample.weights))
            y = (y - centres) / np.where(spreads > 0, spreads, 1)
        return cls(sample, y.astype(np.float32), source.has_classes, centres, spreads)

    @cached_property
    def weights(self) -> Floats:
        """(rows, folds + 1): each row's weight in the training of each fold, and last in that on all rows."""
        weights = np.zeros((len(self.y), len(self.sample.folds) + 1), np.float32)
        for number, fold in enumerate(self.sample.folds):
            weights[fold.train, number] = self.sample.weights[fold.train]
        weights[:, -1] = self.sample.weights
        return weights

    def member(
        self, x: csr_array, scales: Callable[[Floats], Floats], held: csr_array | None = None
    ) -> Member:
        """`scales` gives an output's prior deviations by fold. `held` is `x` as held-out rows see it."""
        member = Member(
            *(np.zeros((*size, self.y.shape[1]), np.float32) for size in ([x.shape[1]], [], [len(self.y)]))
        )
        for output, y in enumerate(self.y.T[:, :, None]):
            coefficients, intercepts = solve(x, y, self.weights, scales(y), self.has_classes)
            member.coefficients[:, output], member.intercepts[output] = coefficients[:, -1], intercepts[-1]
            scores = (x if held is None else held) @ coefficients + intercepts
            for number, fold in enumerate(self.sample.folds):
                member.out_of_fold[fold.validation, output] = scores[fold.validation, number]
        return member

    def best_stretch(self, x: csr_array, scales: Callable[[Floats], Floats]) -> float:
        """The factor on the prior deviations that does best in the last fold, on the most varied output."""
        if not self.sample.folds:
            return 1.0
        y, held = self.y[:, [self.y.var(axis=0).argmax()]], self.sample.folds[-1].validation
        weights = np.repeat(self.weights[:, [-2]], len(_STRETCHES), axis=1)
        coefficients, intercepts = solve(x, y, weights, scales(y)[:, [-2]] * _STRETCHES, self.has_classes)
        errors = losses(x[held] @ coefficients + intercepts, y[held], self.has_classes)
        return float(_STRETCHES[(self.sample.weights[held] @ errors).argmin()])

    def stack(self, members: Sequence[Member]) -> tuple[Floats, Floats, Floats]:
        """Each member's factors (members, outputs), the intercepts, and the score out of fold."""
        held = np.sort(
            np.concatenate([np.empty(0, np.intp), *(fold.validation for fold in self.sample.folds)])
        )
        mean = (self.sample.weights @ self.y + 0.5) / (len(self.y) + 1)
        prior = (
            np.zeros(len(mean)) if not self.has_classes else logit(mean) if len(mean) == 1 else np.log(mean)
        )
        rows = held[:: 1 + len(held) * len(mean) // _STACKED_CELLS]
        factors, offsets = self._regress(
            np.stack([each.out_of_fold[rows] for each in members], -1), rows, prior
        )
        scores = np.tile(prior, (len(self.y), 1))
        scores[held] = offsets + sum(
            f * each.out_of_fold[held] for f, each in zip(factors, members, strict=True)
        )
        intercepts = offsets + factors @ np.array([each.intercepts for each in members])
        in_units = (scores * self.spreads + self.centres).astype(np.float32)
        return np.outer(factors, self.spreads), intercepts * self.spreads + self.centres, in_units

    def _regress(self, scores: Floats, rows: Indices, prior: Floats) -> tuple[Floats, Floats]:
        """What chance could have gained is shrunk away (James and Stein, 1961), so noise gives a constant."""
        count = scores.shape[-1]
        if len(rows) <= 2 * count:
            return np.zeros(count), prior
        y, weights = self.y[rows], self.sample.weights[rows, None]
        centres = scores.mean(axis=0, dtype=float)
        z = scores - centres  # (rows, outputs, members)

        def objective(parameters: Floats) -> tuple[float, Floats]:
            factors, offsets = parameters[:count], parameters[count:]
            loss, errors = self._loss(z @ factors + prior + offsets, y)
            errors = errors * weights
            gradient = np.concatenate([np.tensordot(errors, z, 2), errors.sum(axis=0)]) + parameters
            return float((weights * loss).sum() + parameters @ parameters / 2) / len(y), gradient / len(y)

        start = np.zeros(count + len(prior))
        bounds = [(0, None)] * count + [(None, None)] * len(prior)  # Breiman, 1996
        found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        # Half the deviance, for folds vouch for each other. Unequal weights make fewer rows' worth.
        evidence = (objective(start)[0] - objective(found)[0]) * weights.sum() ** 2 / (weights**2).sum()
        found *= max(0.0, 1 - 2 * (count + 1) / max(evidence, 1e-9))
        return found[:count], prior + found[count:] - centres @ found[:count]

    def _loss(self, scores: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The loss of each cell, and its gradient."""
        if not self.has_classes or y.shape[1] == 1:
            return losses(scores, y, self.has_classes), (expit(scores) if self.has_classes else scores) - y
        logs = log_softmax(scores, axis=1)
        return -y * logs, np.exp(logs) - y
