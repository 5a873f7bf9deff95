"""Numbers as people write them: 1234.5, 1.234,5, (12), $5, 3 kg."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evo_core.data.cells import MARKERS, Cells, matches
from evo_core.data.settings import DecimalMark
from evo_core.errors import UserError
from evo_core.types import Floats, Mask


def _number_pattern(point: str, group: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+"  # noqa: RUF001
    digits = rf"(?:[0-9]+|{grouped})(?:[{point}][0-9]*)?|[{point}][0-9]+"
    return rf"[+-]?(?:(?:{digits})(?:[eE][+-]?[0-9]+)?|[iI]nf(?:inity)?|INF)"


NUMBER: dict[DecimalMark, str] = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
SAMPLE_CELLS = 100_000  # enough to find a file's decimal mark
_DECIMAL_FIX = "Use --set data.decimal=, or --set data.decimal=. to say which is the decimal mark."

_CURRENCY = "[$€£¥₹]"
_UNIT = re.compile(rf"[-(]?({_CURRENCY}).*|.*[0-9] ?({_CURRENCY}|%|[A-Za-z°µμ][A-Za-z/²³]{{0,7}})\)?")
# Full-width forms, the minus sign, the en dash, no-break spaces and infinity.
_TO_ASCII: dict[int, str | int | None] = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII |= {0x2212: "-", 0x2013: "-", 0xA0: " ", 0x202F: " ", 0x2009: " ", 0x221E: "inf"}


@dataclass(frozen=True)
class Reading:
    """A column read as numbers or dates."""

    values: Floats  # (rows,) NaN where a cell is unknown or stray; may hold infinities
    stray: Mask  # (rows,) cells that hold something else
    unit: str = ""
    decimal: DecimalMark = "."
    date_format: str | None = None


def read_numbers(cells: Cells, unit: str | None = None) -> Reading:
    """Without a `unit`, one is looked for that all cells share."""
    reading = _read_plain(cells) or _read_dressed(cells, unit)
    if not cells.missing:
        return reading
    codes = pd.to_numeric(pd.Series(cells.missing).str.replace(",", "."), errors="coerce")
    values = np.where(np.isin(reading.values, codes), np.nan, reading.values)  # -999.0 is -999
    return Reading(values, reading.stray, reading.unit, reading.decimal)


def _read_plain(cells: Cells) -> Reading | None:
    """The fast way, for a column that holds only bare numbers and holes."""
    series, decimal = cells.series, cells.origin.decimal or "."
    no_strays = np.zeros(len(series), dtype=bool)
    if series.dtype.kind in "iuf":
        return Reading(series.to_numpy(dtype=np.float64, na_value=np.nan), no_strays)
    if series.dtype.kind == "m":
        return Reading(series.to_numpy(dtype="timedelta64[us]") / np.timedelta64(1, "D"), no_strays)
    if pd.api.types.infer_dtype(series) != "string":
        return None
    with suppress(ValueError, TypeError):
        texts = series.mask(series.isin([*MARKERS, *cells.missing]), "nan")
        if decimal == ",":
            if texts.str.contains(".", regex=False).any():
                return None
            texts = texts.str.replace(",", ".", regex=False)
        return Reading(_to_floats(texts), no_strays, decimal=decimal)
    return None


def _to_floats(texts: pd.Series) -> Floats:
    """Both ways round correctly, so they give the same bits; Arrow's is ten times as fast."""
    if getattr(texts.dtype, "storage", None) == "pyarrow":
        return texts.astype("float64[pyarrow]").to_numpy(dtype=np.float64, na_value=np.nan)
    objects = texts.to_numpy(dtype=object, na_value="nan")
    if "_" in "".join(objects):
        raise ValueError("Python would read 1_2 as 12")
    return objects.astype(np.float64)


def _read_dressed(cells: Cells, unit: str | None) -> Reading:
    texts = cells.texts.mask(cells.marked, "")
    if not matches(texts, "[ -~]*").all():
        texts = texts.str.translate(_TO_ASCII)
    if unit is None:
        unit = _shared_unit(texts[~cells.marked])
    if unit:
        texts = texts.str.replace(f" ?{re.escape(unit)} ?", "", regex=True)
    texts = texts.str.replace(r"^\(([0-9.,' ]+)\)$", r"-\1", regex=True)  # accountants' negatives
    texts = texts.str.replace(r"^([0-9.,' ]+)-$", r"-\1", regex=True)

    fits = {mark: matches(texts, pattern) for mark, pattern in NUMBER.items()}
    decimal = _choose_decimal(cells, texts, fits)
    bare = texts.where(fits[decimal], "nan").str.replace(f"[^0-9A-Za-z+{decimal}-]", "", regex=True)
    values = _to_floats(bare.str.replace(",", ".", regex=False))
    stray = ~fits[decimal] & ~cells.marked
    return Reading(values[cells.codes], stray[cells.codes], unit, decimal)


def _shared_unit(texts: pd.Series) -> str:
    for text in texts.iloc[:3]:  # the first may be a stray word
        if found := _UNIT.fullmatch(text):
            unit = found[1] or found[2]
            share = texts.str.contains(unit, regex=False).mean()
            if len(texts) > 1 and share > (0.5 if re.fullmatch(_CURRENCY, unit) else 0.9):
                return unit
    return ""


def _choose_decimal(cells: Cells, texts: pd.Series, fits: dict[DecimalMark, Mask]) -> DecimalMark:
    """The mark under which most cells are numbers. The rest of the file breaks a tie."""
    points, commas = cells.counts[fits["."]].sum(), cells.counts[fits[","]].sum()
    if points != commas:
        return "." if points > commas else ","
    unclear = fits["."] & fits[","] & matches(texts, ".*,.*")
    if cells.origin.decimal is None and unclear.any() and 2 * points > cells.counts[~cells.marked].sum():
        where = cells.point_at(unclear[cells.codes])
        raise UserError(f"{where}, whose comma may mark decimals or thousands. {_DECIMAL_FIX}")
    return cells.origin.decimal or "."


def find_decimal(sample: Iterable[str], separator: str | None = None) -> DecimalMark | None:
    """The mark that the clear numbers in a file agree on, which settles unclear ones such as 1.234."""
    texts = pd.Series(list(dict.fromkeys(sample)), dtype=str).str.strip(" -()%$€£¥₹")
    as_point, as_comma = matches(texts, NUMBER["."]), matches(texts, NUMBER[","])
    has_point, has_comma = matches(texts, r".*\..*"), matches(texts, ".*,.*")
    points, commas = (as_point & ~as_comma & has_point).any(), (as_comma & ~as_point & has_comma).any()
    unclear = as_point & as_comma & has_point
    if not points and unclear.any() and separator == ("," if commas else ";"):
        raise UserError(
            f"The point in {texts[unclear].iloc[0]!r} may mark decimals or thousands. {_DECIMAL_FIX}"
        )
    return None if points == commas else "." if points else ","
