"""The text of the columns `labels` and `boxes`."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from evo_core.data.names import loose_name, tidy_name
from evo_core.data.wording import quoted
from evo_core.errors import UserError

SEPARATORS = r"[,;|\n]"
QUOTES = " '\"[]"  # what is left of a list that Python or JSON wrote into a cell
LONGEST_NAME = 6  # words
NUMBER = r"-?\d+(?:\.\d*)?"
BOX = re.compile(rf"(.+?)[\s:,]+({NUMBER})[\s,]+({NUMBER})[\s,]+({NUMBER})[\s,]+({NUMBER})")
OVERHANG = 0.05  # the share of the image by which a box may stick out


class Box(NamedTuple):
    name: str
    edges: tuple[float, ...]  # left, top, right and bottom in pixels


def split_captions(captions: Sequence[str], known: Collection[str], is_complete: bool) -> list[list[str]]:
    """The names in each caption. `known` holds loose names, and `is_complete` says that it has them all.

    Spaces separate names unless the words make up a known one. Where names are not all known and the
    column has other separators, words stay together unless each is a name in its own right.
    """
    pieces = [[tidy_name(p.strip(QUOTES)) for p in re.split(SEPARATORS, text)] for text in captions]
    names = set(known)
    if not is_complete and any(len(row) > 1 for row in pieces):
        phrases = {piece for row in pieces for piece in row if piece}
        names |= {loose_name(phrase) for phrase in phrases if " " not in phrase}
        names |= {loose_name(p) for p in phrases if not all(loose_name(word) in names for word in p.split())}
    return [[name for piece in row for name in _longest_names(piece.split(), names)] for row in pieces]


def parse_boxes(text: str) -> list[Box]:
    boxes = []
    for piece in filter(None, map(tidy_name, re.split(r"[;|\n]", text))):
        found = BOX.fullmatch(piece) if len(piece) < 200 else None
        if found is None or re.search(rf"{NUMBER}[\s,]+{NUMBER}[\s,]+{NUMBER}", found[1]):
            raise UserError(
                f"{quoted(piece)} is no box. Write NAME LEFT TOP RIGHT BOTTOM in pixels, and ; between two."
            )
        boxes.append(Box(found[1], tuple(map(float, found.groups()[1:]))))
    return boxes


def box_shares(box: Box, shape: tuple[int, int]) -> list[float]:
    """Its edges as shares of an image of this height and width."""
    (height, width), (left, top, right, bottom) = shape, box.edges
    shares = [left / width, top / height, right / width, bottom / height]
    said = f"The box of {box.name!r} at {' '.join(f'{edge:g}' for edge in box.edges)}"
    if right <= left or bottom <= top:
        raise UserError(f"{said} is empty. The order is LEFT TOP RIGHT BOTTOM, not a width and a height.")
    if max(box.edges) <= 1 < min(shape) and any(edge % 1 for edge in box.edges):
        raise UserError(f"{said} seems to be in shares of the image. Give it in pixels.")
    if min(shares) < -OVERHANG or max(shares) > 1 + OVERHANG:
        raise UserError(f"{said} leaves the image, which is {width} by {height} pixels when it is upright.")
    return [min(max(share, 0.0), 1.0) for share in shares]


def _longest_names(words: list[str], names: Collection[str]) -> list[str]:
    found, start = [], 0
    while start < len(words):
        ends = range(min(len(words), start + LONGEST_NAME), start, -1)
        end = next((end for end in ends if loose_name("".join(words[start:end])) in names), start + 1)
        found.append(" ".join(words[start:end]))
        start = end
    return found
