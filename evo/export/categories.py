"""Raw strings to category indices, as `evo_core.io.cells.Categories` finds them.

ONNX cannot trim or fold a string. So a cell that is not spelt as in training meets regular expressions, which
list every spelling that counts as each category.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache

import numpy as np

from evo_core.data.schema import Column
from evo_core.io.cells import MARKERS, identity, likeness
from evo_core.onnx_graph import Tensor, concatenate

SPACE = r"[\s\v\x1c-\x1f\x85\pZ]"  # what Python strips
OTHER, MISSING, UNLISTED = -1, -2, -3


def category_indices(cells: Tensor, column: Column) -> Tensor:
    """Each cell's index, NaN if it is missing, and for any other category -1 in place of its hash."""
    keys = [identity(category) for category in column.categories]
    markers = sorted(MARKERS.union(map(identity, column.missing)) - {*keys})
    table = dict.fromkeys(markers, MISSING) | {text: at for at, text in enumerate(column.categories)}
    indices = cells.mapped(table, UNLISTED)
    places = (indices < MISSING).op("NonZero").reshape(-1)
    odd = cells.take(places).unsqueeze()

    sharing = Counter(map(likeness, keys))
    spellings = [_same(key) if sharing[likeness(key)] > 1 else _alike(key) for key in keys]
    # An index has two digits in this base, and each value of a digit one expression: far fewer than one each.
    base = math.isqrt(len(keys)) + 1
    high = _which(odd, [spellings[start : start + base] for start in range(0, len(keys), base)])
    low = _which(odd, [spellings[digit::base] for digit in range(min(base, len(keys)))])
    found = ((high - 1) * base + low - 1).where(high < 1, OTHER)
    found = found.where(odd.matches(trimmed(map(_same, markers))).reshape(-1), MISSING)

    values = indices.op("ScatterElements", places, found).astype(float)
    return values.where(values < (OTHER if column.key else 0), np.nan)


def trimmed(patterns: Iterable[str]) -> str:
    """An expression for any of these, between spaces."""
    return f"{SPACE}*(?:{'|'.join(patterns)}){SPACE}*"


def escaped(text: str) -> str:
    """For RE2, which takes fewer escapes than Python does."""
    return "".join(char if char.isalnum() else f"\\x{{{ord(char):x}}}" for char in text)


def _which(cells: Tensor, groups: Sequence[Sequence[str]]) -> Tensor:
    """(rows, 1) -> (rows,): the number from 1 of the group that each cell matches, or 0."""
    matches = [cells.matches(trimmed(group)) for group in groups]
    hits = concatenate([cells.matches(r"\b\B"), *matches])  # the first matches nothing
    return hits.astype(np.int32).op("ArgMax", axis=1, keepdims=0)


def _same(key: str) -> str:
    """The texts whose `identity` is this."""
    if re.fullmatch("[+-]?[0-9]+", key):
        point, mark, zero = _spelt("."), _marks(), _spelt("0")
        return f"{_spelt(key)}(?:{mark}{zero}{{1,2}}|{point}{zero}{{4,}})?"
    return _spelt(key, any_case=key in ("true", "false"))


def _alike(key: str) -> str:
    """The texts with the `likeness` of this."""
    like, point = likeness(key), _spelt(".")
    if isinstance(like, Decimal):
        truth = {0: "false", 1: "true"}.get(like)  # type: ignore[call-overload]
        own = [_spelt(key, any_case=True)] if "e" in key.lower() else []
        return "|".join([*own, _number(like), *([f"{_spelt(truth, True)}{point}?"] if truth else [])])
    if re.fullmatch("[0-9]{1,2}:[0-9]{2}", like):
        return f"{_spelt('0')}?{_spelt(like)}(?:{_spelt(':00')})?|{_spelt(like)}{point}"
    return _spelt(like, True) + point + "?" * (likeness(like) == like)


def _number(value: Decimal) -> str:
    """With any zeros before and after, or as a spreadsheet writes it: 1.5E+05."""
    plus, minus, zeros = f"{_spelt('+')}?", _spelt("-"), f"{_spelt('0')}*"

    def written(whole: str, fraction: str) -> str:
        end = f"{_marks()}{_spelt(fraction)}{zeros}" if fraction else f"(?:{_marks()}{zeros})?"
        return zeros + _spelt(whole) + end

    if not value:
        return f"(?:{plus}|{minus})(?:{written('0', '')}|{written('', '0')})"
    whole, _, fraction = f"{value.copy_abs():f}".partition(".")
    digits, power = (whole + fraction).strip("0"), value.adjusted()
    sign = minus if power < 0 else plus if power else f"(?:{plus}|{minus})"
    exponent = f"{_spelt('0')}{{0,{max(0, 3 - len(str(abs(power))))}}}{_spelt(str(abs(power)))}"
    scientific = f"{written(digits[0], digits[1:])}{_spelt('e', True)}{sign}{exponent}"
    return (
        f"{minus if value < 0 else plus}(?:{written(whole.lstrip('0'), fraction.rstrip('0'))}|{scientific})"
    )


def _marks() -> str:
    return f"(?:{_spelt('.')}|{_spelt(',')})"


def _spelt(text: str, any_case: bool = False) -> str:
    """A text in every form of its characters: full-width, decomposed, and perhaps in either case."""
    return "".join(_letter(each, any_case) for each in _letters(any_case).findall(text))


@cache
def _letter(letter: str, any_case: bool) -> str:
    if letter == " ":
        return f"{SPACE}+"
    forms = {letter, *_forms(any_case).get(letter, ())}
    forms |= {unicodedata.normalize("NFD", form) for form in forms}
    single = "".join(escaped(form) for form in sorted(forms) if len(form) == 1)
    longer = [escaped(form) for form in sorted(forms) if len(form) > 1]
    if len(letter) > 1:  # such as ss, for ß
        longer.append("".join(_letter(each, any_case) for each in letter))
    return f"(?:{'|'.join([f'[{single}]', *longer])})" if longer else f"[{single}]"


@cache
def _letters(any_case: bool) -> re.Pattern[str]:
    several = sorted(
        (each for each in _forms(any_case) if len(each) > 1), key=lambda each: (-len(each), each)
    )
    return re.compile("|".join([*map(re.escape, several), "."]), re.DOTALL)


@cache
def _forms(any_case: bool) -> dict[str, list[str]]:
    """The characters that are read as another, by that one."""
    forms = defaultdict(list)
    for char in map(chr, range(0x10000)):
        if (plain := identity(char).casefold() if any_case else identity(char)) not in (char, ""):
            forms[plain].append(char)
    return forms
