"""Which cells are the same category, and how it is spelt."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from evo_core.data.cells import MARKERS, Cells
from evo_core.types import Floats, Mask

_WHOLE = re.compile(r"([+-]?[0-9]+)[.,]0{1,2}|([+-]?[0-9]+)\.0{4,}")  # 1.000 may be a thousand
_NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_PLAIN_FORMS = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # from full-width ones
_PLAIN_FORMS |= {0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"', 0x2212: "-"}


def identity(text: str) -> str:
    """Equal for spellings that nobody means to differ: `1` and `1.0`, but not `01`, nor `a` and `A`."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN_FORMS).split())
    if whole := _WHOLE.fullmatch(text):
        return whole[1] or whole[2]
    return text.lower() if text.lower() in ("true", "false") else text


def likeness(text: str) -> Decimal | str:
    """Equal also for what a spreadsheet or a typist may turn a category into."""
    if _NUMBER.fullmatch(text := identity(text)):
        return Decimal(text.replace(",", "."))
    folded = text.casefold().removesuffix(".")
    return {"false": Decimal(0), "true": Decimal(1)}.get(folded, folded)


def find_categories(cells: Cells, not_missing: Collection[str] = ()) -> tuple[str, ...]:
    """Each category in its most frequent spelling: numbers by value, then text."""
    holes = MARKERS - set(not_missing)
    if isinstance(cells.series.dtype, pd.CategoricalDtype) or _na_is_a_code(cells):
        holes -= {"NA"}
    holes |= {"", *map(identity, cells.missing)}
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text, count in zip(cells.texts.tolist(), cells.counts.tolist(), strict=True):
        if (key := identity(text)) not in holes:
            spellings[key][text] += count
    keys = sorted(spellings, key=lambda key: (isinstance(like := likeness(key), str), like, key))
    return tuple(max(sorted(spellings[key]), key=spellings[key].__getitem__) for key in keys)


def find_slips(categories: Sequence[str], counts: Sequence[int]) -> dict[str, str]:
    """Rare spellings such as `Yes.` among many `yes`, each with the usual one. Short codes are left alone."""
    groups: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for category, count in zip(categories, counts, strict=True):
        if isinstance(like := likeness(category), str) and (len(like) > 2 or like == "no"):
            groups[like].append((count, category))
    slips: dict[str, str] = {}
    for *rare, (most, usual) in map(sorted, groups.values()):
        if all(4 * count <= most for count, _ in rare):
            slips |= {category: usual for _, category in rare}
    return slips


def _na_is_a_code(cells: Cells) -> bool:
    """Beside EU and APAC, NA is North America; beside YES and NO it is a hole."""
    others = cells.texts[~cells.marked]
    is_code = others.str.fullmatch("[A-Z]{2}") & ~others.isin(["NO", "OK", "ON"])
    return bool(is_code.any() and others.str.isupper().all())


def index_categories(cells: Cells, categories: Sequence[str]) -> tuple[Floats, Mask]:
    """Each row's index among `categories` or NaN, and which rows hold a category that is not among them."""
    exact = {identity(category): index for index, category in enumerate(categories)}
    alike: dict[Decimal | str, float] = {}
    for index, like in enumerate(map(likeness, categories)):
        alike[like] = np.nan if like in alike else index
    holes = MARKERS | set(map(identity, cells.missing))
    keys = [identity(text) for text in cells.texts.tolist()]
    is_hole = np.array([key in holes and key not in exact for key in keys])
    indices = np.array([exact[key] if key in exact else alike.get(likeness(key), np.nan) for key in keys])
    indices = np.where(is_hole, np.nan, indices)
    return indices[cells.codes], (np.isnan(indices) & ~is_hole)[cells.codes]
