"""The table as the default preset's trainers see it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.errors import UserError
from evo_core.families.causal.deep.genome import TargetTransform
from evo_core.families.causal.deep.settings import DeepSettings
from evo_core.tabular.dataset import Dataset
from evo_core.types import Floats, Indices

DATE_PARTS = 4
LOG_MARGIN = 0.15  # of the range of the logarithms; an exponential must not extrapolate far


@dataclass(frozen=True)
class Features:
    """Where the features lie in a *wide row*: the encoded units, followed by the extras.

    A number is its encoded unit. The extras are each category's index, since its units stop at the commonest
    categories, and then each date's parts: its place in the year, the month, the week and the day.
    """

    encoded: EncodedSchema

    @cached_property
    def categories(self) -> Indices:
        return np.flatnonzero([column.kind == "categorical" for column in self.encoded.schema.features])

    @cached_property
    def dates(self) -> Indices:
        return np.flatnonzero([column.is_date for column in self.encoded.schema.features])

    @cached_property
    def places(self) -> Indices:
        """(features,) in a wide row."""
        encoded, extras = self.encoded, len(self.categories) + DATE_PARTS * len(self.dates)
        numbers = np.flatnonzero(~encoded.is_category & ~encoded.is_target)
        return np.concatenate([numbers, len(encoded.owners) + np.arange(extras)])

    @cached_property
    def wide_owners(self) -> Indices:
        """(units + extras,) the column that each place of a wide row comes from."""
        return np.concatenate([self.encoded.owners, self.categories, self.dates.repeat(DATE_PARTS)])

    @cached_property
    def owners(self) -> Indices:
        """(features,) the column that each comes from."""
        return np.asarray(self.wide_owners[self.places])

    @cached_property
    def levels(self) -> Indices:
        """(features,) the number of categories; 0 for a number."""
        return np.array([len(column.categories) for column in self.encoded.schema.features])[self.owners]

    def extras(self, values: Floats) -> Floats:
        """Parsed rows -> (rows, extras)"""
        dates = _date_parts(values[:, self.dates]).reshape(len(values), DATE_PARTS * len(self.dates))
        codes = values[:, self.categories]
        return np.hstack([np.where(codes < 0, np.nan, codes), dates], dtype=np.float32)

    def wide(self, values: Floats) -> Floats:
        """Parsed rows -> wide rows"""
        return np.hstack([self.encoded.encoder.encode(values), self.extras(values)])

    def of(self, wide: Floats) -> Floats:
        """Wide rows -> (rows, features)"""
        return wide.take(self.places, axis=1)

    def with_role(self, roles: str, letter: str) -> Indices:
        """The features whose columns have this role."""
        return np.flatnonzero(np.frombuffer(roles.encode(), np.uint8)[self.owners] == ord(letter))


def _date_parts(days: Floats) -> Floats:
    """(...) -> (..., 4), each from about -1.5 to 1.5."""
    if not days.size:
        return np.empty((*days.shape, DATE_PARTS))
    whole = np.floor(days)
    stamps = np.nan_to_num(whole).astype(np.int64).astype("datetime64[D]")
    since = [(stamps - stamps.astype(f"datetime64[{unit}]")).astype(float) + 0 * days for unit in "YM"]
    shares = [since[0] / 365, since[1] / 30, (whole + 3) % 7 / 6, days - whole]  # 1970 began on a Thursday
    return np.asarray(3 * np.stack(shares, axis=-1) - 1.5)


@dataclass(frozen=True)
class TargetScale:
    """Numeric targets as a trainer learns them: (f(y) - centre) / scale, with f(y) = y or log(y + shift)."""

    is_log: bool
    target_terms: Floats  # (5, targets): shift, centre, scale, and the least and the greatest f(y) to predict

    @classmethod
    def learn(cls, targets: Floats, transform: TargetTransform) -> Self:
        """`targets` is (rows, targets). Under `log` none is negative; a zero needs a shift."""
        least = np.where(targets > 0, targets, np.inf).min(axis=0)
        shift = np.where((targets.min(axis=0) <= 0) & np.isfinite(least), least, 1.0 * np.isinf(least))
        y = np.log(targets + shift) if transform == "log" else targets
        size = np.maximum(np.abs(y).max(axis=0), 1e-300)  # dividing by it keeps the squares within range
        centre, scale = (y / size).mean(axis=0) * size, (y / size).std(axis=0) * size
        margin = LOG_MARGIN * np.ptp(y, axis=0)
        ends = y.min(axis=0) - margin, y.max(axis=0) + margin
        return cls(transform == "log", np.array([shift, centre, scale, *ends]))

    def encode(self, targets: Floats) -> Floats:
        shift, centre, scale = self.target_terms[:3]
        y = np.log(targets + shift) if self.is_log else targets
        return np.asarray((y - centre) / np.where(scale > 0, scale, 1), np.float32)

    def decode(self, scores: Floats) -> Floats:
        shift, centre, scale, least, greatest = self.target_terms
        y = scores * scale + centre
        return np.asarray(np.maximum(np.exp(y.clip(least, greatest)) - shift, 0) if self.is_log else y)

    def smearing(self, scores: Floats, truth: Floats, weights: Floats | None = None) -> Floats:
        """What to add to scores so that they decode to a mean and not a median (Duan, 1983): (targets,)."""
        scale = self.target_terms[2]
        if not self.is_log:
            return np.zeros(len(scale))
        ratios = np.exp(((truth - scores) * scale).clip(-3, 3))
        return np.asarray(np.log(np.average(ratios, 0, weights)) / np.maximum(scale, 1e-12))


@dataclass(frozen=True)
class DeepDataset(Dataset[DeepSettings]):
    extras: Floats  # (rows, extras): what follows `rows` in a wide row
    targets: Floats  # (rows, targets) as parsed: class indices, or values at full precision
    unlabelled: Floats  # (other rows, features)
    effort: float

    @cached_property
    def features(self) -> Features:
        return Features(self.encoded)

    def wide(self, chosen: Indices) -> Floats:
        return np.hstack([self.rows[chosen], self.extras[chosen]])

    def x(self, chosen: Indices) -> Floats:
        """(rows, features), gathered in blocks so that no wide copy of a large table is made."""
        x = np.empty((len(chosen), len(self.features.places)), np.float32)
        for start in range(0, len(chosen), 16_384):
            x[start : start + 16_384] = self.features.of(self.wide(chosen[start : start + 16_384]))
        return x

    def y(self, chosen: Indices, transform: TargetTransform) -> Floats:
        """(rows, outputs): classes one-hot, or scaled values."""
        if classes := self.encoded.classes:
            one_hot: Floats = np.eye(classes, dtype=np.float32).take(
                self.targets[chosen, 0].astype(np.intp), axis=0
            )
            return one_hot
        return self.target_scale(transform).encode(self.targets[chosen])

    @cached_property
    def answers(self) -> Floats | Indices:
        return self.targets[:, 0].astype(np.intp) if self.encoded.classes else self.targets.T

    def network_input(self, chosen: Indices) -> tuple[Floats, Indices]:
        return self.wide(chosen), self.features.wide_owners

    def with_test_rows(self, test: Bundle) -> Self:
        values = test.arrays["values"]
        targets = values[:, len(self.encoded.schema.features) :]
        if "log" in (self.settings.target_transform or ()) and (targets < 0).any():
            raise UserError("The search tried the target's logarithm, and a test row's target is negative.")
        return replace(
            super().with_test_rows(test),
            extras=np.vstack([self.features.extras(values), self.extras]),
            targets=np.vstack([targets, self.targets]),
        )

    def target_scale(self, transform: TargetTransform) -> TargetScale:
        if transform not in self._scales:
            self._scales[transform] = TargetScale.learn(self.targets, transform)
        return self._scales[transform]

    @cached_property
    def _scales(self) -> dict[TargetTransform, TargetScale]:
        return {}
