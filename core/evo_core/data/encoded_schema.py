"""A coded table as a network sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from evo_core.data.encoding import Encoder
from evo_core.data.schema import Schema
from evo_core.types import Floats, Indices, Mask


@dataclass(frozen=True)
class EncodedSchema:
    """Where a table's columns lie among a network's units: features first, targets last."""

    schema: Schema
    encoder: Encoder

    def to_meta(self) -> dict[str, Any]:
        return {name: getattr(self, name).model_dump(mode="json") for name in ("schema", "encoder")}

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> Self:
        return cls(Schema.model_validate(meta["schema"]), Encoder.model_validate(meta["encoder"]))

    @cached_property
    def owners(self) -> Indices:
        return self.encoder.owners()

    @cached_property
    def is_target(self) -> Mask:
        return self.owners >= len(self.schema.features)

    @cached_property
    def targets(self) -> slice:
        return slice(int((~self.is_target).sum()), len(self.owners))

    @cached_property
    def is_category(self) -> Mask:
        return np.array([bool(coding.categories) for coding in self.encoder.codings])[self.owners]

    @cached_property
    def scales(self) -> Floats:
        return np.array([coding.scale for coding in self.encoder.codings])[self.owners]

    @cached_property
    def centres(self) -> Floats:
        return np.concatenate([coding.centres for coding in self.encoder.codings])

    @cached_property
    def class_codes(self) -> Floats:
        """(classes, target units); no rows unless the task is classification."""
        coding = self.encoder.codings[-1]
        if self.schema.task != "classification":
            return np.empty((0, len(self.schema.targets)), np.float32)
        return coding.encode(np.array(coding.categories, float)).astype(np.float32)

    @property
    def classes(self) -> int:
        return len(self.class_codes)

    def labels(self, rows: Floats) -> Indices:
        return self.encoder.codings[-1].decode(rows[:, self.targets]).astype(np.intp)

    def unscale(self, targets: Floats) -> Floats:
        """Target units (..., targets, rows) in the table's own measure."""
        return np.asarray(targets * self.scales[self.targets, None] + self.centres[self.targets, None])

    def truth(self, rows: Floats) -> Indices | Floats:
        return self.labels(rows) if self.classes else self.unscale(rows[:, self.targets].T)
