"""One data set, coded and ready for a search: what the driver and every worker share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.splits import Fold, SplitSettings, positions
from evo_core.evaluation.folds import validation_folds
from evo_core.families.carving.basis import Basis
from evo_core.families.carving.settings import CarvingSettings
from evo_core.randomness import stream
from evo_core.types import Floats, Indices

MOST_VALIDATION_ROWS = 10_000


@dataclass(frozen=True)
class Inputs:
    """How coded rows become what a network reads."""

    units: EncodedSchema
    watched: Indices  # the units whose holes an extra input marks
    basis: Basis
    image_shape: tuple[int, ...]  # (height, width, channels), or empty

    @property
    def count(self) -> int:
        return len(self.basis.centre)

    @property
    def outputs(self) -> int:
        """Without a target, a network gives its inputs back."""
        return self.units.classes or len(self.units.schema.targets) or self.count

    def of(self, rows: Floats) -> Floats:
        """(rows, units) -> (rows, inputs), with its mean in each hole."""
        return with_marks(rows[:, : self.units.targets.start], self.watched, self.basis.centre)

    def to_bundle(self) -> Bundle:
        meta = self.units.to_meta() | {"image_shape": list(self.image_shape)}
        return Bundle(meta, {"watched": self.watched, "centre": self.basis.centre, "axes": self.basis.axes})

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        meta, arrays = bundle.meta, bundle.arrays
        units = EncodedSchema.from_meta(meta)
        return cls(units, arrays["watched"], Basis(arrays["centre"], arrays["axes"]), (*meta["image_shape"],))


def with_marks(features: Floats, watched: Indices, means: Floats) -> Floats:
    holes = np.isnan(features)
    return np.hstack([np.where(holes, means[: features.shape[1]], features), holes[:, watched]])


@dataclass(frozen=True)
class Dataset:
    settings: CarvingSettings
    split: SplitSettings
    seed: int
    inputs: Inputs
    rows: Floats  # (rows, units), float32, NaN for unknown; the test rows are not among them
    keys: Indices  # (rows,) what `splits.positions` needs
    own_validation: int  # this many of the last rows are the file's own validation part

    def folds(self) -> list[Fold]:
        rng = stream(self.seed, "folds")
        if self.own_validation:
            parts = [Fold(*np.split(np.arange(len(self.rows)), [-self.own_validation]))]
        else:
            position = positions(self.keys, self.split, rng)
            parts = validation_folds(position, self.settings.folds or 1, self.split)
        most = MOST_VALIDATION_ROWS // len(parts)
        return [Fold(part.train, np.sort(rng.permutation(part.validation)[:most])) for part in parts]

    def to_bundle(self) -> Bundle:
        inputs = self.inputs.to_bundle()
        meta = {
            "settings": self.settings.model_dump(mode="json"),
            "split": self.split.model_dump(mode="json"),
            "seed": self.seed,
            "own_validation": self.own_validation,
        }
        return Bundle({**inputs.meta, **meta}, {**inputs.arrays, "rows": self.rows, "keys": self.keys})

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        meta, arrays = bundle.meta, bundle.arrays
        return cls(
            CarvingSettings.model_validate(meta["settings"]),
            SplitSettings.model_validate(meta["split"]),
            meta["seed"],
            Inputs.from_bundle(bundle),
            arrays["rows"],
            arrays["keys"],
            meta["own_validation"],
        )
