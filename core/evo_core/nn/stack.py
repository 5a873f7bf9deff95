"""A stack of causal networks, as arrays with one network per leading index.

Every network has all the table's units, and masks give them their roles, so that any genomes stack.
A unit is on one side only, so one row of `weights` is its W_ih if it is an input and its W_ho if not.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from evo_core.types import Floats, Indices, Mask

# A sigmoid unit with this bias is exactly 0 and so never learns: it pads a narrow network to its stack.
SILENT = -1e4

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Networks:
    """A stack of networks. Indexing it selects some of them."""

    is_input: Mask  # (networks, units)
    is_output: Mask  # (networks, units)
    weights: Floats  # (networks, units, hidden), 0 for an unused unit
    hidden_bias: Floats  # (networks, hidden)
    output_bias: Floats  # (networks, units), 0 except for outputs
    mean: Floats  # (networks, units), the mean-bias

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, which: slice | Indices | Mask) -> Self:
        return type(self)(**{name: array[which] for name, array in self.arrays().items()})

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The fields, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """The inverse of `arrays`. Further keys are ignored."""
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})

    def astype(self, dtype: DTypeLike) -> Self:
        """The stack with its weights in another precision."""
        numbers = {name: a for name, a in self.arrays().items() if a.dtype.kind == "f"}
        return replace(self, **{name: array.astype(dtype, copy=False) for name, array in numbers.items()})

    def overwrite(self, which: Indices, other: Self) -> None:
        """Put the networks of `other` in the places `which`."""
        for name, array in self.arrays().items():
            array[which] = getattr(other, name)

    def weights_of(self, units: Mask) -> Floats:
        """The weights with every row outside `units` (networks, units) at zero."""
        return np.where(units[:, :, None], self.weights, 0)

    def is_finite(self) -> Mask:
        """(networks,) False for one that has diverged."""
        parts = (self.weights.reshape(len(self), -1), self.hidden_bias, self.output_bias, self.mean)
        return np.asarray(np.isfinite(np.hstack(parts)).all(axis=1))


def chosen_units(mask: Mask, count: int) -> tuple[Indices, Mask]:
    """Each network's units in `mask`, in order and padded to `count`, and which of them are no padding."""
    padded = np.pad(mask, ((0, 0), (0, max(0, count - mask.shape[1]))))
    order = np.argsort(~padded, axis=1, kind="stable")[:, :count]  # (networks, count)
    return np.minimum(order, mask.shape[1] - 1), np.take_along_axis(padded, order, axis=1)


def stacks(keys: Sequence[Key], capacity: Callable[[Key], int]) -> Iterator[tuple[Key, Indices]]:
    """The positions that share each key, in even pieces of at most `capacity(key)`."""
    by_key: dict[Key, list[int]] = defaultdict(list)
    for position, key in enumerate(keys):
        by_key[key].append(position)
    for key, places in by_key.items():
        for piece in np.array_split(places, -(-len(places) // max(1, capacity(key)))):
            yield key, piece
