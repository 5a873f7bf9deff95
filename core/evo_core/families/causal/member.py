"""Trained networks of the default preset, as predictors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.evaluation.calibration import softmax
from evo_core.families.causal.design import FeatureExpansion
from evo_core.families.causal.evidence import drive, explain, log_likelihood, respond
from evo_core.families.causal.networks import Networks
from evo_core.nn.activations import Activation
from evo_core.nn.batches import row_blocks
from evo_core.types import Floats, Indices

POOLED_ROWS = 10  # a class's variances are shrunk toward the pooled ones by this many rows
LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class Member:
    """Networks that share an activation, a design and a direction. It predicts by their average."""

    units: EncodedSchema
    activation: Activation
    design: FeatureExpansion
    networks: Networks
    variance: Floats  # (networks, classes or 1, plain units) of each output's error
    log_prior: Floats  # (classes, 1); zeros for forward networks, which learn the prior themselves
    inverse_temperature: float = 1.0

    def __getitem__(self, which: slice | Indices) -> Self:
        return replace(self, networks=self.networks[which], variance=self.variance[which])

    @property
    def infers(self) -> bool:
        return bool(self.networks.is_input[:, self.units.targets].any())

    def predict(self, rows: Floats) -> Floats:
        """Probabilities (classes, rows), or target units (targets, rows)."""
        return np.asarray(self.calibrated(self.scores(rows), self.inverse_temperature).mean(axis=0))

    def calibrated(self, scores: Floats, inverse_temperature: float) -> Floats:
        return (
            softmax(inverse_temperature * scores.astype(float) + self.log_prior)
            if self.units.classes
            else scores
        )

    def scores(self, rows: Floats) -> Floats:
        """(networks, classes or targets, rows). The rows' own targets are not looked at."""
        blocks = row_blocks(len(rows), sum(self.networks.weights.shape[1:]), 60_000)
        with np.errstate(all="ignore"):
            parts = [self._scores(np.where(self.units.is_target, np.nan, rows[block])) for block in blocks]
        return np.concatenate(parts, axis=-1)

    def _scores(self, rows: Floats) -> Floats:
        units, networks = self.units, self.networks
        start = drive(networks, self.design.expand(rows))
        if not self.infers:
            outputs, _ = respond(networks, self.activation, start, units.targets)
            return np.concatenate([-outputs, outputs], axis=1) if units.classes == 2 else outputs

        cells, plain = np.ascontiguousarray(rows.T), slice(rows.shape[1])
        counted = networks.is_output[:, plain, None] & ~np.isnan(cells)
        if units.classes:  # try each class as the input
            likelihoods = []
            for label, code in enumerate(units.class_codes):
                pushed = start + networks.weights[:, units.targets].mT @ code[:, None]
                outputs, _ = respond(networks, self.activation, pushed, plain)
                likelihoods.append(log_likelihood(units, outputs, cells, counted, self.variance[:, label]))
            scores = np.stack(likelihoods, axis=1)
            return np.asarray(scores - scores.max(axis=1, keepdims=True))

        is_free = networks.is_input[:, plain, None] & units.is_target[:, None]
        precision = counted / self.variance[:, 0, :, None]
        free = np.broadcast_to(is_free, counted.shape)
        inputs, final = explain(networks, self.activation, start, free, cells, precision)
        outputs, _ = respond(networks, self.activation, final, units.targets)
        return np.where(is_free[:, units.targets], inputs[:, units.targets], outputs)

    def measure_noise(self, rows: Floats) -> Floats:
        """What `variance` should be, from the errors on training rows."""
        units, plain = self.units, slice(rows.shape[1])
        labels = units.labels(rows) if units.classes else np.zeros(len(rows), np.intp)
        membership = (labels[:, None] == np.arange(max(1, units.classes))).astype(np.float32)
        start = drive(self.networks, self.design.expand(rows))
        errors = np.square(respond(self.networks, self.activation, start, plain)[0] - rows.T)
        sums = np.where(np.isnan(rows.T), 0, errors) @ membership  # (networks, units, classes)
        counts = (~np.isnan(rows.T)).astype(np.float32) @ membership
        pooled = (sums.sum(axis=2, keepdims=True) + 1) / (counts.sum(axis=1, keepdims=True) + 1)
        return np.asarray(((sums + POOLED_ROWS * pooled) / (counts + POOLED_ROWS) + LEAST_VARIANCE).mT)

    def to_bundle(self) -> Bundle:
        meta = {"kind": "default", "activation": self.activation, "sharpness": self.inverse_temperature}
        own = {"variance": self.variance, "log_prior": self.log_prior}
        return Bundle(meta, self.networks.arrays() | vars(self.design) | own)

    @classmethod
    def from_bundle(cls, units: EncodedSchema, bundle: Bundle) -> Self:
        meta, arrays = bundle.meta, bundle.arrays
        design, networks = FeatureExpansion.from_bundle(bundle), Networks.from_arrays(arrays)
        variance, log_prior = arrays["variance"], arrays["log_prior"]
        return cls(units, meta["activation"], design, networks, variance, log_prior, meta["sharpness"])
