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
    """JSON values beside named arrays. It is stored without pickle.

    Args:
        meta: Values that JSON can hold, by name.
        arrays: NumPy arrays, by name.

    Example:
        >>> bundle = Bundle({"columns": ["a", "b"]}, {"weights": np.ones(2)})
        >>> Bundle.from_bytes(bundle.to_bytes()).meta
        {'columns': ['a', 'b']}
    """

    meta: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def holding(self, key: str, parts: Sequence[Self]) -> Self:
        """Nest one list of further bundles inside this one.

        Args:
            key: The name under which `parts` finds them.
            parts: The bundles to nest.

        Returns:
            A new bundle.
        """
        inner = {f"{k}/{name}": a for k, part in enumerate(parts) for name, a in part.arrays.items()}
        return type(self)({**self.meta, key: [part.meta for part in parts]}, {**self.arrays, **inner})

    def parts(self, key: str) -> list[Self]:
        """Take out what `holding` has nested.

        Args:
            key: The name that `holding` was given.

        Returns:
            The nested bundles, in their order.
        """
        return [type(self)(meta, self.arrays_under(f"{k}/")) for k, meta in enumerate(self.meta[key])]

    def arrays_under(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Select arrays by the start of their names.

        Args:
            prefix: Such as `"layers/"`.

        Returns:
            Those arrays, by the rest of their names.
        """
        return {name.removeprefix(prefix): a for name, a in self.arrays.items() if name.startswith(prefix)}

    def to_bytes(self) -> bytes:
        """Serialise the bundle. Equal bundles give equal bytes.

        Returns:
            An `.npz` archive without pickles.
        """
        meta = np.frombuffer(json.dumps(self.meta).encode(), np.uint8)
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **{_META: meta, **self.arrays})
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read a serialised bundle.

        Args:
            content: What `to_bytes` returned.

        Returns:
            The bundle.
        """
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
        # Damage to a zip's directory can hide members from every checksum, but its last record counts them.
        if content[-22:-18] == b"PK\5\6" and int.from_bytes(content[-12:-10], "little") > len(arrays):
            raise ValueError("The archive has lost some of its arrays.")
        return cls(json.loads(arrays.pop(_META).tobytes()), arrays)
