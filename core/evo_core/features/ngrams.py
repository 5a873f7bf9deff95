"""Texts as sets of hashed n-grams (Weinberger and others, 2009). Stored models depend on these hashes."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from evo_core.io.limits import MAX_TEXT_CHARACTERS
from evo_core.types import Indices

View = Literal["words", "characters", "shapes", "ends"]
Hashes = NDArray[np.uint64]
Grams = Iterator[tuple[Indices, Hashes]]  # for each length of n-gram: the text of each, and its hash

VIEWS: tuple[View, ...] = get_args(View)
BITS = 20
MOST_SPELT = 1_500  # characters of a text that are read one by one
END_WORDS = 8
_LENGTHS = {"words": (1, 2, 3), "characters": (3, 5), "shapes": (1, 2, 4), "ends": (1, 2)}
_CHUNK_TEXTS = 512  # so that a text's number and a bucket fit 32 bits
_BASE = 0x9E3779B97F4A7C15
_SPACE = ord(" ")


def hash_ngrams(texts: Sequence[str], view: View) -> csr_array:
    """Whether each text holds an n-gram of each bucket, (texts, 2 ** BITS)."""
    starts = range(0, max(1, len(texts)), _CHUNK_TEXTS)
    chunks = [_hashed(texts[start : start + _CHUNK_TEXTS], view) for start in starts]
    return chunks[0] if len(chunks) == 1 else csr_array(vstack(chunks, format="csr"))


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where the words of a text lie."""
    shapes = "".join([chr(_shape(ord(sign))) for sign in text])
    return [match.span() for match in re.finditer(r"[aA0]+|\S", shapes)]


def _hashed(texts: Sequence[str], view: View) -> csr_array:
    most = MAX_TEXT_CHARACTERS if view in ("words", "ends") else MOST_SPELT
    tidy = [f" {' '.join(unicodedata.normalize('NFKC', text[:most]).split())} " for text in texts]
    if view != "shapes":
        tidy = [text.casefold() for text in tidy]
    points = np.frombuffer("".join(tidy).encode("utf-32-le", "surrogatepass"), np.uint32)
    owners = np.repeat(np.arange(len(tidy)), np.fromiter(map(len, tidy), np.intp))
    if view in ("characters", "shapes"):
        items = (_shapes(points) if view == "shapes" else points).astype(np.uint64)
    else:
        owners, items = _words(points, owners) if view == "words" else _ends(*_words(points, owners))
    grams = _runs(owners, items, _LENGTHS[view])
    cells = np.sort(np.concatenate([(each << BITS).astype(np.uint32) | _buckets(h) for each, h in grams]))
    cells = np.concatenate([cells[:1], cells[1:][cells[1:] != cells[:-1]]])
    bounds = cells.searchsorted(np.arange(len(tidy) + 1, dtype=np.uint32) << BITS).astype(np.int32)
    buckets = (cells & ((1 << BITS) - 1)).astype(np.int32)
    return csr_array((np.ones(len(cells), bool), buckets, bounds), shape=(len(tidy), 1 << BITS))


def _buckets(hashes: Hashes) -> NDArray[np.uint32]:
    return (((hashes ^ (hashes >> 29)) * _BASE) >> (64 - BITS)).astype(np.uint32)


def _runs(owners: Indices, items: Hashes, lengths: tuple[int, ...]) -> Grams:
    hashes = np.ones(len(items), np.uint64)
    for gap in range(max(lengths)):
        ends = items[gap:]
        hashes = (hashes[: len(ends)] + ends) * _BASE
        if gap + 1 in lengths:
            is_whole = owners[: len(ends)] == owners[gap:]
            yield owners[gap:][is_whole], hashes[is_whole]


def _ends(owners: Indices, words: Hashes) -> tuple[Indices, Hashes]:
    """The first words and the last, which often hold the gist. The last have hashes of their own."""
    places = np.arange(len(owners))
    first = places - owners.searchsorted(owners) < END_WORDS
    last = owners.searchsorted(owners, "right") - places <= END_WORDS
    owners, words = (
        np.concatenate([owners[first], owners[last]]),
        np.concatenate([words[first], ~words[last]]),
    )
    order = np.argsort(owners, kind="stable")
    return owners[order], words[order]


def _words(points: NDArray[np.uint32], owners: Indices) -> tuple[Indices, Hashes]:
    """A word is a run of letters and digits, or any one other sign."""
    shown = np.flatnonzero(points != _SPACE)
    shapes = _shapes(points)
    joins = (shapes == ord("a")) | (shapes == ord("A")) | (shapes == ord("0"))
    is_first = ~(joins[shown] & joins[shown - 1])
    starts = np.flatnonzero(is_first)
    places = np.arange(len(shown)) - starts[np.cumsum(is_first) - 1]
    powers = np.cumprod(np.full(places.max(initial=0) + 1, _BASE, np.uint64))
    sums = np.add.reduceat(points[shown] * powers[places], starts)
    return owners[shown[starts]], sums ^ (sums >> 32)


def _shapes(points: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """`A` for a capital, `a` for another letter, `0` for a digit; other signs stay."""
    table = np.zeros(int(points.max(initial=0)) + 1, np.uint32)
    table[points] = 1
    present = np.flatnonzero(table)
    table[present] = [_shape(point) for point in present.tolist()]
    return table[points]


@cache
def _shape(point: int) -> int:
    category = unicodedata.category(chr(point))
    if unicodedata.east_asian_width(chr(point)) == "W":  # scripts without spaces: each sign is a word
        return point
    return ord(
        "A" if category == "Lu" else "a" if category[0] in "LM" else "0" if category[0] == "N" else chr(point)
    )
