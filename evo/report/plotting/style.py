"""What all plots share: their colours, and how names and numbers are written."""

import math
import unicodedata
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evo_core.errors import number

PALETTE = ("#2468b4", "#dd7420", "#1b9673", "#b1479b", "#55b0dd", "#80552b", "#bba512", "#6a5acd")
GREY, PALE = "#8b95a3", "rgba(139,149,163,0.22)"
LARGEST = 1e300  # beyond it, the length of an axis overflows
HOVER_LETTERS = 30
LETTER = 6.8  # pixels, on average
# Plotly reads a few HTML tags in every label, and %{...} in a hover template. It knows no &quot;.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;"})

Json = dict[str, Any]


class Figure(NamedTuple):
    """A figure in Plotly's terms. Only its layout may depend on the width."""

    data: list[Json]
    layout: Json


def colour(place: int | None) -> str:
    """The palette's colour at `place`, or grey for None."""
    return GREY if place is None else PALETTE[place % len(PALETTE)]


def literal(text: object, letters: float = 120) -> str:
    """Text that Plotly shows as it is. If too long it loses its middle, as names often differ at the end."""
    line = " ".join(str(text).split())
    if text_width(line) > letters:
        head, tail = _fitting(line, (letters - 1) * 0.6), _fitting(reversed(line), (letters - 1) * 0.4)
        line = f"{line[:head]}…{line[len(line) - tail :]}"
    return line.translate(_ENTITIES)


def two_lines(text: object, letters: float) -> str:
    """Like `literal`, but text that is too long first takes a second line."""
    line = " ".join(str(text).split())
    end = _line_end(line, letters)
    return "<br>".join(literal(part, letters) for part in (line[:end], line[end:]) if part)


def hover(*lines: object) -> str:
    """Lines for a hover label, which Plotly does not wrap. They are broken so that they fit a phone."""
    pieces = []
    for line in (" ".join(str(line).split())[:200] for line in lines):
        while line:
            end = _line_end(line, HOVER_LETTERS)
            pieces.append(line[:end].translate(_ENTITIES))
            line = line[end:]
    return "<br>".join(pieces)


def _line_end(line: str, letters: float) -> int:
    end = _fitting(line, letters)
    return end if end == len(line) else max(line.rfind(mark, end // 3, end) for mark in " _.") + 1 or end


def text_width(text: str) -> float:
    """A generous guess, in average letters."""
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF":
        return 1.9
    return 1.7 if letter in "MWmw@%" else 1.25 if letter.isupper() or not letter.isascii() else 1


def _fitting(letters: Iterable[str], room: float) -> int:
    return sum(width <= room for width in accumulate(map(_letter_width, letters)))


def digits_for(values: Iterable[object]) -> int:
    """How many digits `number` needs so that those of the values that differ look different."""
    floats = [value for value in values if isinstance(value, float | np.floating)]
    apart = len({f"{value:.12g}" for value in floats})  # past that lies rounding error
    return next((n for n in range(4, 12) if len({number(value, n) for value in floats}) >= apart), 12)


def numbers(values: ArrayLike) -> list[float | None]:
    """For JSON and for hover: None for what cannot be drawn, and enough digits to tell the rest apart."""
    array = np.asarray(values, float).ravel()
    distinct = np.unique(array[np.abs(array) < LARGEST])
    digits = 5
    if len(distinct) > 1:
        crowding = np.median(np.maximum(abs(distinct[1:]), abs(distinct[:-1])) / np.diff(distinct))
        digits = min(15, max(digits, 3 + int(math.log10(crowding))))
    return [_rounded(value, digits) if abs(value) < LARGEST else None for value in array.tolist()]


def _rounded(value: float, digits: int) -> float:
    if value.is_integer() or abs(value) >= 10**digits:
        return round(value) if abs(value) < 1e15 else value
    return float(f"{value:.{digits}g}")
