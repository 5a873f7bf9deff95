"""Data and models in the one form that is stored and sent to actors: JSON beside named arrays."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_META = "meta.json"


@dataclass(frozen=True, eq=False)
class Bundle:
    meta: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def holding(self, key: str, parts: Sequence[Self]) -> Self:
        """With one list of further bundles inside, which `parts` gives back."""
        inner = {f"{k}/{name}": a for k, part in enumerate(parts) for name, a in part.arrays.items()}
        return type(self)({**self.meta, key: [part.meta for part in parts]}, {**self.arrays, **inner})

    def parts(self, key: str) -> list[Self]:
        return [type(self)(meta, self.arrays_under(f"{k}/")) for k, meta in enumerate(self.meta[key])]

    def arrays_under(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {name.removeprefix(prefix): a for name, a in self.arrays.items() if name.startswith(prefix)}

    def to_bytes(self) -> bytes:
        """An `.npz` archive without pickles. Equal bundles give equal bytes."""
        meta = np.frombuffer(json.dumps(self.meta).encode(), np.uint8)
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **{_META: meta, **self.arrays})
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
        return cls(json.loads(arrays.pop(_META).tobytes()), arrays)
