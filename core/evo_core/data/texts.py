"""The cells of a table's text columns, as arrays that Ray shares and `.npz` stores without a pickle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evo_core.io.limits import MAX_TEXT_CHARACTERS
from evo_core.types import Indices


@dataclass(frozen=True, eq=False)
class Texts:
    """Cells end to end, row after row. A missing one is empty.

    >>> texts = Texts.of({0: ["née", ""], 3: ["a", "b"]})
    >>> Texts.joined([texts.only(np.array([1])), texts]).strings(0)
    ['', 'née', '']
    """

    columns: Indices = field(default_factory=lambda: np.empty(0, np.intp), metadata={"key": "text_columns"})
    utf8: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8), metadata={"key": "text"})
    offsets: Indices = field(  # (rows * columns + 1,)
        default_factory=lambda: np.zeros(1, np.intp), metadata={"key": "text_offsets"}
    )

    @classmethod
    def of(cls, cells: Mapping[int, Sequence[str]]) -> Self:
        """From each text column's cells, by its index among the features."""
        by_row = chain.from_iterable(zip(*cells.values(), strict=True))
        encoded = [cell[:MAX_TEXT_CHARACTERS].encode(errors="replace") for cell in by_row]
        offsets = _offsets(np.fromiter(map(len, encoded), np.intp, len(encoded)))
        return cls(np.array(list(cells), np.intp), np.frombuffer(b"".join(encoded), np.uint8), offsets)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of each part in turn."""
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(parts[0].columns, np.concatenate([part.utf8 for part in parts]), _offsets(lengths))

    def strings(self, column: int) -> list[str]:
        """The cells of the feature with this index."""
        place, width = self.columns.tolist().index(column), len(self.columns)
        spans = self._spans(self.offsets[place:-1:width], self.offsets[place + 1 :: width])
        return [str(span, "utf-8") for span in spans]

    def only(self, rows: Indices) -> Self:
        """Some rows, without a byte of the others."""
        if not (width := len(self.columns)):
            return self
        utf8 = b"".join(self._spans(self.offsets[:-1:width][rows], self.offsets[width::width][rows]))
        lengths = np.diff(self.offsets).reshape(-1, width)[rows]
        return type(self)(self.columns, np.frombuffer(utf8, np.uint8), _offsets(lengths.ravel()))

    def _spans(self, starts: Indices, stops: Indices) -> list[memoryview]:
        view = self.utf8.data
        return [view[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def _offsets(lengths: Indices) -> Indices:
    return np.concatenate([np.zeros(1, np.intp), np.cumsum(lengths)])
