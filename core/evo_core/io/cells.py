"""One column's cells as text, whichever container they came in, and which of them are the same category."""

import datetime
import hashlib
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd

from evo_core.errors import quoted
from evo_core.io.dates import iso_days, to_days
from evo_core.io.settings import DecimalMark, Missing, ReadOptions, missing_in
from evo_core.types import Floats, Indices, Mask

BLANKS = frozenset({"", "?"})
SHEET_ERRORS = frozenset({"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})
# `None` and `-` are left out on purpose: they are often real categories.
MARKERS = BLANKS | SHEET_ERRORS | {"NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "\\N"}

_WHOLE = re.compile(r"([+-]?[0-9]+)[.,]0{1,2}|([+-]?[0-9]+)\.0{4,}")  # 1.000 may be a thousand
_NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_SCIENTIFIC = re.compile(r"[+-]?0*[1-9](?:[.,][0-9]*)?[eE]")
_PLAIN_FORMS = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # from full-width ones
_PLAIN_FORMS |= {0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"', 0x2212: "-"}
_TRUTHS = {"false": Decimal(0), "true": Decimal(1)}
_ON_THE_MINUTE = re.compile(r"0?([0-9]{1,2}:[0-9]{2})(?::00)?")


class Origin(ReadOptions):
    """What a reader learned about a file. It travels in the frame's `attrs`, as the cells stay as spelt."""

    headerless: bool = False
    untyped: bool = False  # the format has only text, so a label such as `1` may stand for a number
    workbook: bool = False
    decimal_is_sure: bool = False  # the user or the format gave it, and not the look of the numbers
    weight: str | None = None  # the column that holds the format's own row weights
    levels: tuple[tuple[str, str], ...] = ()  # (column, a declared category that looks like a missing value)
    notes: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()  # known to named sources only

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Origin":
        """What is known of a frame's file; the defaults if it has none."""
        return cls.model_validate(frame.attrs["evo"]) if "evo" in frame.attrs else _UNKNOWN

    def stamp(self, frame: pd.DataFrame, **changes: object) -> pd.DataFrame:
        """Attach this to a frame, and return the frame."""
        frame.attrs["evo"] = self.model_copy(update=changes).model_dump(mode="json", exclude_defaults=True)
        return frame


_UNKNOWN = Origin()


def spell(cell: object) -> str:
    """A typed cell as a clean CSV file would hold it."""
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(sep=" ").removesuffix(" 00:00:00")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell)


@dataclass(frozen=True)
class Cells:
    """Text is examined once per distinct cell, in `texts`; `codes` spreads the outcome over the rows."""

    name: str
    series: pd.Series  # indexed by each row's position in the whole table
    origin: Origin
    missing: tuple[str, ...] = ()

    @cached_property
    def _factorized(self) -> tuple[Indices, pd.Series]:
        series = self.series
        if series.dtype == object and pd.api.types.infer_dtype(series) != "string":
            series = series.map(spell, na_action="ignore")  # lists have no hash, and True == 1
        codes, distinct = pd.factorize(series)
        if not isinstance(distinct.dtype, pd.StringDtype):
            distinct = pd.Index([spell(cell) for cell in distinct.array], dtype=str)
        texts = pd.concat([pd.Series(distinct, dtype=str), pd.Series([""], dtype=str)], ignore_index=True)
        return np.where(codes < 0, len(distinct), codes), texts.str.strip()

    @property
    def codes(self) -> Indices:  # (rows,)
        return self._factorized[0]

    @property
    def texts(self) -> pd.Series:  # (distinct,)
        return self._factorized[1]

    @cached_property
    def counts(self) -> Indices:  # (distinct,)
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def marked(self) -> Mask:  # (distinct,)
        """Which texts stand for a missing value."""
        return self.texts.isin([*MARKERS, *self.missing]).to_numpy()

    @cached_property
    def is_text(self) -> bool:
        """Whether the cells are strings, and not typed values."""
        return pd.api.types.infer_dtype(self.series) == "string"

    def strings(self) -> list[str]:
        """Each row's text, which is empty where it is missing."""
        return list(self.texts.mask(self.marked, "").to_numpy(dtype=object)[self.codes])

    def spread(self, read: Sequence[float | None]) -> tuple[Floats, Mask]:
        """Each row's value, and which rows could not be read; both (rows,)."""
        return np.array(read, float)[self.codes], np.array([value is None for value in read], bool)[
            self.codes
        ]

    def bare_numbers(self, decimal: DecimalMark) -> Floats | None:
        """The fast way to read a column of nothing but plain numbers and missing values; else None."""
        series, values = self.series, None
        if series.dtype.kind == "m":
            return np.asarray(series.to_numpy(dtype="timedelta64[us]") / np.timedelta64(1, "D"))
        if series.dtype.kind in "iuf":
            values = series.to_numpy(dtype=np.float64, na_value=np.nan)
        elif self.is_text:
            with suppress(ValueError, TypeError):
                values = _to_floats(series.mask(series.isin([*MARKERS, *self.missing]), "nan"), decimal)
        if values is None or not self.missing:
            return values
        return np.where(np.isin(values, missing_codes(self.missing)), np.nan, values)

    def bare_dates(self) -> Floats | None:
        """The same for a column of timestamps, of which every row may have its own."""
        if self.series.dtype.kind == "M":
            return to_days(self.series)
        days = iso_days(self.texts.mask(self.marked))
        return None if days is None else days[self.codes]

    def row_of(self, rows: Mask) -> str:
        """Words for the first of some rows. A note goes into the model, so it must not quote the cell."""
        return f"row {self.series.index[int(rows.argmax())] + 1}"

    def point_at(self, rows: Mask) -> str:
        """Words for the first of some cells, to start an error message with."""
        row = int(rows.argmax())
        text = quoted(self.texts.iloc[self.codes[row]])
        return f"Row {self.series.index[row] + 1} of column {self.name!r} holds {text}"


def _to_floats(texts: pd.Series, decimal: DecimalMark) -> Floats:
    """Both ways round correctly, so they give the same bits; Arrow's is ten times as fast."""
    if decimal == ",":
        if texts.str.contains(".", regex=False).any():
            raise ValueError("a point may group thousands")
        texts = texts.str.replace(",", ".", regex=False)
    if getattr(texts.dtype, "storage", None) == "pyarrow":
        return texts.astype("float64[pyarrow]").to_numpy(dtype=np.float64, na_value=np.nan)
    objects = texts.to_numpy(dtype=object, na_value="nan")
    if "_" in "".join(objects):
        raise ValueError("Python would read 1_2 as 12")
    return objects.astype(np.float64)


def missing_codes(missing: Sequence[str]) -> list[float]:
    """The numbers among the user's spellings of a missing value, so that -999.0 counts as -999."""
    codes = []
    for text in missing:
        with suppress(ValueError):
            codes.append(float(text.replace(",", ".")))
    return codes


def cells_at(frame: pd.DataFrame, position: int, name: str, origin: Origin, missing: Missing = ()) -> Cells:
    """One column of a frame."""
    series = frame.iloc[:, position].reset_index(drop=True)
    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.type in (list, dict):
        series = pd.Series(series.tolist(), dtype=object)  # Arrow cannot tell equal ones
    if series.dtype == object:
        typed = series.infer_objects()
        is_rounded = typed.dtype.kind == "f" and (typed.abs() > 2**53).any()  # a long ID beside a missing one
        series = series if is_rounded else typed
    return Cells(name, series, origin, missing_in(missing, name))


def matches(texts: pd.Series, pattern: str) -> Mask:
    """Which texts match a pattern as a whole."""
    return texts.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)


def identity(text: str) -> str:
    """Equal for spellings that nobody means to differ: `1` and `1.0`, but not `01`, nor `a` and `A`."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_FORMS)
    text = " ".join(text.split())
    if text.endswith("0") and (whole := _WHOLE.fullmatch(text)):
        return whole[1] or whole[2]
    return text.lower() if text.lower() in ("true", "false") else text


def likeness(text: str) -> Decimal | str:
    """Equal also for what a spreadsheet or a typist may turn a category into."""
    return _likeness(identity(text))


def _likeness(text: str) -> Decimal | str:
    if _NUMBER.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if ":" in text and (clock := _ON_THE_MINUTE.fullmatch(text)):
        return clock[1]
    folded = text.casefold().removesuffix(".")
    return _TRUTHS.get(folded, folded)


def _is_code(text: str) -> bool:
    """Such as 15e5. A spreadsheet would write 1.5E+06, so this does not stand for 1500000."""
    return bool(_NUMBER.fullmatch(text)) and "e" in text.lower() and not _SCIENTIFIC.match(text)


def hashed(text: str) -> float:
    """A whole number from -2^48 to -1 that stands for a cell and its like. Stored models depend on it.

    >>> hashed("N14228"), hashed(" n14228"), hashed("007") == hashed("7.0")
    (-49609719150244.0, -49609719150244.0, True)
    """
    return _hashed(likeness(text))


def _hashed(like: Decimal | str) -> float:
    plain = like if isinstance(like, str) else f"{like:f}"
    if not isinstance(like, str) and "." in plain:
        plain = plain.rstrip("0").removesuffix(".")
    digest = hashlib.blake2b(plain.encode(errors="replace"), digest_size=6).digest()
    return -1.0 - int.from_bytes(digest)


def find_categories(cells: Cells, not_missing: Collection[str] = ()) -> tuple[str, ...]:
    """Each category in its most frequent spelling: numbers by value, then text."""
    markers = MARKERS - set(not_missing)
    if isinstance(cells.series.dtype, pd.CategoricalDtype) or _na_is_a_code(cells):
        markers -= {"NA"}
    markers |= {"", *map(identity, cells.missing)}
    texts, counts = cells.texts.tolist(), cells.counts.tolist()
    rows = Counter[str]()
    for text, count in zip(texts, counts, strict=True):
        rows[text] = rows.get(text, 0) + count
    usual = {identity(text): text for text in sorted(sorted(rows, reverse=True), key=rows.__getitem__)}
    keys = sorted(
        usual.keys() - markers, key=lambda key: (isinstance(like := _likeness(key), str), like, key)
    )
    return tuple(usual[key] for key in keys)


def find_slips(counts: Mapping[str, int]) -> dict[str, str]:
    """Rare spellings such as `Yes.` among many `yes`, each with the usual one. Short codes are left alone."""
    groups: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for category, count in counts.items():
        if isinstance(like := likeness(category), str) and (len(like) > 2 or like == "no"):
            groups[like].append((count, category))
    slips: dict[str, str] = {}
    for *rare, (most, usual) in map(sorted, groups.values()):
        if all(4 * count <= most for count, _ in rare):
            slips |= {category: usual for _, category in rare}
    return slips


def _na_is_a_code(cells: Cells) -> bool:
    """Beside EU and APAC, NA is North America; beside YES and NO it is missing."""
    others = cells.texts[~cells.marked]
    is_code = others.str.fullmatch("[A-Z]{2}") & ~others.isin(["NO", "OK", "ON"])
    return bool(is_code.any() and others.str.isupper().all())


class Categories:
    """Finds cells among a column's categories, in any spelling that can mean only one."""

    def __init__(self, categories: Sequence[str], hashes: bool = False) -> None:
        self.exact = {identity(category): index for index, category in enumerate(categories)}
        self.hashes, self._categories = hashes, categories

    @cached_property
    def _alike(self) -> dict[Decimal | str, int | None]:
        alike: dict[Decimal | str, int | None] = {}
        for key, index in self.exact.items():
            like = _likeness(key)
            alike[like] = None if like in alike else index
        return alike

    def codes(self, texts: Sequence[str], missing: Sequence[str] | None) -> list[float | None]:
        """Each text's index: NaN if it is missing, and its hash or None if it is another category.

        `missing` has the user's own spellings of a missing value. With None, no text is missing.
        """
        exact = self.exact
        markers = () if missing is None else MARKERS.union(map(identity, missing)) if missing else MARKERS

        def code(key: str) -> float | None:
            if key in exact or key in markers:
                return exact.get(key, math.nan)
            index = self._alike.get(like := _likeness(key))
            if index is not None and isinstance(like, Decimal) and _is_code(key):
                index = index if identity(self._categories[index]).lower() == key.lower() else None
            return _hashed(like) if index is None and self.hashes else index

        return [exact[text] if text in exact else code(identity(text)) for text in texts]


def category_indices(
    texts: Sequence[str], categories: Sequence[str], missing: Sequence[str]
) -> list[float | None]:
    """Each text's index among some categories: NaN if it is missing, and None if it is another category."""
    return Categories(categories).codes(texts, missing)
