"""Where a key's numbers are kept, so that every stored number stands for five rows or more.

A common key has a slot of its own. Rare keys share hash buckets, and a count-min sketch (Cormode and
Muthukrishnan, 2005) tells them from keys that were never seen. Slot 0 is for those, and holds nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evo_core.data.privacy import LEAST_REPEATS, LEAST_ROWS
from evo_core.features.keys import PRIME, Hashes
from evo_core.onnx_graph import ML, OPSETS, Tensor
from evo_core.types import Indices

BUCKET_ROWS = 8  # on average; a bucket with too few is left empty
MOST_SEEN = 3  # a cell of the sketch has two bits
_CELLS_A_KEY = 10  # then 2% of new keys pass for rare ones
_BUCKET_MULTIPLIER = 1_583_458_089
_SKETCH_MULTIPLIERS = np.array([950_706_376, 742_938_285, 1_226_874_159])


@dataclass(frozen=True, eq=False)
class Levels:
    """The different values of one key among some rows."""

    codes: Indices  # (rows,)
    hashes: Hashes  # (levels,)

    @classmethod
    def of(cls, hashes: Hashes) -> Self:
        import pandas as pd  # several times as fast as sorting; a worker that meets no key never loads it

        return cls(*pd.factorize(hashes))

    @cached_property
    def _mixed(self) -> NDArray[np.uint32]:
        return (self.hashes * _BUCKET_MULTIPLIER % PRIME).astype(np.uint32)

    def place(self, rows: Indices | slice) -> "Placement":
        """Give slots to the levels, by how many of these rows hold each."""
        counts = np.bincount(self.codes[rows], minlength=len(self.hashes))
        common, rare = (
            np.flatnonzero(counts >= LEAST_ROWS),
            np.flatnonzero((counts > 0) & (counts < LEAST_ROWS)),
        )
        rare_rows = int(counts[rare].sum())
        if rare_rows - len(rare) <= LEAST_REPEATS * rare_rows:  # they do not come again, so forget them
            counts[rare], rare, rare_rows = 0, rare[:0], 0
        buckets, slots = max(1, rare_rows // BUCKET_ROWS), np.zeros(len(counts), np.intp)
        shared = self._mixed[rare] % buckets
        is_full = np.bincount(shared, counts[rare], buckets) >= LEAST_ROWS
        slots[rare] = (shared + 1) * is_full[shared]
        slots[common] = np.arange(len(common)) + 1 + buckets
        return Placement(self.hashes, counts, slots, buckets, 1 + buckets + len(common))


@dataclass(frozen=True, eq=False)
class Placement:
    """The slots of one key's levels: the empty one, the buckets, and then the common levels."""

    hashes: Hashes
    counts: Indices
    slots: Indices
    buckets: int
    size: int


@dataclass(frozen=True, eq=False)
class Slots:
    """What a model keeps of the placements of its keys, whose slots lie end to end."""

    starts: Indices  # (keys,) each key's empty slot
    buckets: Indices  # (keys,)
    common: Hashes  # sorted; the key's number is above the hash's 31 bits
    sketch: NDArray[np.uint8]  # four cells to a byte

    @classmethod
    def of(cls, placements: list[Placement]) -> tuple[Self, Indices]:
        """Also the order in which to store the slots. It is that of the hashes, not that of the rows."""
        starts = np.cumsum([0, *(each.size for each in placements)])[:-1]
        common, order, rare, seen = [], [], [], []
        for number, (each, start) in enumerate(zip(placements, starts, strict=True)):
            hashes = each.hashes[each.counts >= LEAST_ROWS]
            common.append(np.sort(hashes) + (number << 31))
            order += [start + np.arange(1 + each.buckets), start + 1 + each.buckets + np.argsort(hashes)]
            is_rare = (each.counts > 0) & (each.counts < LEAST_ROWS)
            rare.append(each.hashes[is_rare])
            seen.append(each.counts[is_rare])
        hashes, counts = np.concatenate(rare), np.concatenate(seen)
        cells = np.zeros((1 + len(hashes) * _CELLS_A_KEY // 4, 4), np.uint8)
        for count in range(1, MOST_SEEN + 1):
            cells.flat[_cells(hashes[counts >= count], cells.size)] = count
        sketch = (cells << np.arange(0, 8, 2, dtype=np.uint8)).sum(axis=1, dtype=np.uint8)
        buckets = np.array([each.buckets for each in placements])
        return cls(starts, buckets, np.concatenate(common), sketch), np.concatenate(order)

    @cached_property
    def _own(self) -> tuple[Hashes, Indices]:
        """The common hashes, with one more that matches nothing, and their slots."""
        slots = np.arange(len(self.common)) + np.cumsum(1 + self.buckets)[self.common >> 31]
        return np.append(self.common, len(self.starts) << 31), np.append(slots, 0)

    def find(self, hashes: Hashes) -> tuple[Indices, Indices]:
        """Each hash's slot, (rows, keys), and how often it was seen if it is rare."""
        (known, own), numbered = self._own, hashes + (np.arange(len(self.starts)) << 31)
        places = known.searchsorted(numbered)
        slots, seen = own[places], np.zeros(hashes.shape, np.intp)
        _, keys = others = (known[places] != numbered).nonzero()
        if not len(keys):
            return slots, seen
        cells = _cells(hashes[others], 4 * len(self.sketch))
        seen[others] = counts = (self.sketch[cells >> 2] >> 2 * (cells & 3) & 3).min(axis=0)
        shared = hashes[others] * _BUCKET_MULTIPLIER % PRIME % self.buckets[keys]
        slots[others] = self.starts[keys] + (shared + 1) * (counts > 0)
        return slots, seen

    def onnx(self, hashes: Tensor) -> tuple[Tensor, Tensor]:
        def scattered(multiplier: int, sizes: Indices | int) -> Tensor:
            return (hashes * multiplier).op("Mod", PRIME).op("Mod", sizes)

        entries = {"keys_int64s": self._own[0].tolist(), "values_int64s": self._own[1].tolist()}
        numbered = hashes + (np.arange(len(self.starts)) << 31)
        own = numbered.op("LabelEncoder", _domain=ML, _version=OPSETS[ML], default_int64=0, **entries)
        cells = hashes.graph.constant((self.sketch[:, None] >> np.arange(0, 8, 2) & 3).ravel(), np.uint8)
        first, *rest = (
            cells.take(scattered(each, 4 * len(self.sketch)), axis=0).astype(np.int64)
            for each in _SKETCH_MULTIPLIERS.tolist()
        )
        seen = first.op("Min", *rest).where(own > 0, 0)
        shared = (scattered(_BUCKET_MULTIPLIER, self.buckets) + 1).where(seen < 1, 0) + self.starts
        return shared.where(own > 0, own), seen


def _cells(hashes: Hashes, size: int) -> Indices:
    return np.asarray(_SKETCH_MULTIPLIERS[:, None] * hashes % PRIME % size)
