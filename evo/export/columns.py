"""From raw columns to parsed rows and encoded units, as `evo_core.data` does it."""

import re
from collections.abc import Sequence

import numpy as np

from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import FARTHEST, SQUASH
from evo_core.data.parse import only_value
from evo_core.data.schema import Column
from evo_core.data.values import usual_day_first
from evo_core.io.cells import MARKERS, category_indices, identity, missing_codes
from evo_core.io.dates import ISO, POSIX_LAST_YEAR
from evo_core.io.numbers import MICROSECONDS_A_DAY
from evo_core.onnx_graph import Graph, Tensor, concatenate

_MONTH, _DAY = "(0?[1-9]|1[0-2])", "(0?[1-9]|[12][0-9]|3[01])"
_TIME = r"([ T][0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?(Z|[+-][0-9]{2}:[0-9]{2})?)?"
_MARCH_OF_YEAR_0 = 719_468  # days before 1970


def meaning(column: Column) -> str:
    """What a column's input takes, in words."""
    if column.kind == "categorical":
        return 'a category as a string; "" if missing'
    if column.is_date:
        own = _own_form(column)
        like = f" or {own[0].format(year=2024, month='01', day=31)}" if own else ""
        return f'a date as a string, like 2024-01-31{like}, with or without a time; "" if missing'
    unit = " of days" if column.clock else f" in {column.unit}" if column.unit else ""
    return f"a number{unit}; NaN if missing"


def parsed_rows(graph: Graph, columns: Sequence[Column]) -> Tensor:
    """Declare an input for each column, and return the values (rows, columns), as `parse_rows` would."""
    parts = []
    for column in columns:
        is_text = column.kind == "categorical" or column.is_date
        cells = graph.input(column.name, object if is_text else float, ["rows"], meaning(column))
        if is_text:
            cells = _days(cells, column) if column.is_date else _indices(cells, column)
        for code in [] if is_text else missing_codes(column.missing):
            cells = cells.where(cells.op("Equal", code), np.nan)
        parts.append(cells.unsqueeze())
    values = concatenate(parts)
    is_flag = [column.range is not None and column.range[0] == column.range[1] for column in columns]
    only = [only_value(column) for column in columns]
    values = values.where(values.isnan().op("Not").op("And", is_flag), only)
    values = values.where(graph.constant([column.constant for column in columns], bool), only)
    return values.where(values.op("IsInf"), np.nan)


def _indices(cells: Tensor, column: Column) -> Tensor:
    """ONNX matches strings exactly, so the table lists the spellings that a program is likely to pass."""
    spellings = {""}
    for category in column.categories:
        plain = identity(category)
        spellings |= {category, plain, plain.lower(), plain.upper(), plain.capitalize()}
        spellings |= {f"{plain}.0"} if plain.lstrip("-").isdigit() else set()
    texts = sorted(spellings | {"0", "1", "0.0", "1.0", "False", "True", "false", "true"})
    found = zip(texts, category_indices(texts, column.categories, column.missing), strict=True)
    table = {"": -1} | {text: int(index) for text, index in found if index is not None and index >= 0}
    indices = cells.mapped(table, -1).astype(float)
    return indices.where(indices < 0, np.nan)


def _own_form(column: Column) -> tuple[str, str, bool] | None:
    """How training wrote its dates, if in digits but not as ISO 8601: template, separator, and day first."""
    if not (found := re.match(r"%([Ydm])([-/.])%[dm]\2%[Yyd]", column.date_format or ISO)) or found[0] == ISO:
        return None
    day_first = found[2] == "." or usual_day_first(column) is not False
    order = "year month day" if found[1] == "Y" else "day month year" if day_first else "month day year"
    return found[2].join(f"{{{part}}}" for part in order.split()), found[2], day_first


def _days(cells: Tensor, column: Column) -> Tensor:
    """Days since 1970. Text that is no date stops the run, for it must not pass as a missing value."""
    is_missing = cells.mapped(dict.fromkeys(sorted({*MARKERS, *column.missing, "NaT", "None"}), 1), 0) > 0
    is_iso = _matches(cells, f"[0-9]{{4}}-{_MONTH}-{_DAY}{_TIME}")
    date, time = _split(cells, " ", 2)
    date, time_after_t = _split(date, "T", 2)
    parts = _split(date.where(is_iso.op("Not"), "1970-1-1"), "-", 3)
    is_read = is_iso
    if own := _own_form(column):
        template, separator, _ = own
        year = "[0-9]{4}" if template.startswith("{year}") else "[0-9]{2}([0-9]{2})?"
        pattern = template.replace(".", r"\.").format(year=year, month=_MONTH, day=_DAY)
        is_own = _matches(cells, pattern + _TIME)
        named = dict(zip(template.split(separator), _split(date, separator, 3), strict=True))
        parts = [
            a.where(is_own, named[b]) for a, b in zip(parts, ("{year}", "{month}", "{day}"), strict=True)
        ]
        is_read = is_read.op("Or", is_own)
    # ONNX has no assertion. An index out of range fails, and the runtime's message quotes the node's name.
    fault = cells.graph.integers(is_read.op("Or", is_missing).op("Not"))
    zeros = cells.graph.constant([0.0]).op("Gather", fault, _name=f"{column.name} takes {meaning(column)}")

    years, months, days = (part.astype(float) for part in parts)
    last_year = column.last_year or POSIX_LAST_YEAR
    years = years.where(years < 100, last_year - (last_year - years) % 100)
    time = time.op("StringConcat", time_after_t).where(is_read.op("Not"), "")
    microseconds = _days_since_1970(years, months, days) * MICROSECONDS_A_DAY + _microseconds(time)
    return (microseconds / MICROSECONDS_A_DAY + zeros).where(is_missing, np.nan)


def _microseconds(time: Tensor) -> Tensor:
    """Since midnight in UTC."""
    time, east = _split(_split(time, "Z", 1)[0], "+", 2)
    time, west = _split(time, "-", 2)
    seconds = []
    for text in (time, east, west):
        hours, minutes, rest = (
            text.like("0").op("StringConcat", p).astype(float) for p in _split(text, ":", 3)
        )
        seconds.append(3600 * hours + 60 * minutes + rest)
    return ((seconds[0] - seconds[1] + seconds[2]) * 1e6).op("Round")


def _matches(texts: Tensor, pattern: str) -> Tensor:
    return texts.op("RegexFullMatch", pattern=pattern)


def _split(texts: Tensor, separator: str, count: int) -> list[Tensor]:
    """The first pieces of each string, with "" for those that it lacks."""
    padded = concatenate([texts, texts.like([""])]).op("StringConcat", separator * count)  # never no strings
    pieces, _ = texts.graph.node("StringSplit", [padded], 2, delimiter=separator)
    return [pieces.take(at).slice(0, -1) for at in range(count)]


def _days_since_1970(years: Tensor, months: Tensor, days: Tensor) -> Tensor:
    """A year that starts in March has its leap day last, and months of 153 days in every five."""
    years, months = years.where(months < 3, years - 1), (months + 9) % 12
    return _first_of_march(years) + (153 * months + 2) // 5 + days - 1


def _first_of_march(years: Tensor) -> Tensor:
    return 365 * years + years // 4 - years // 100 + years // 400 - _MARCH_OF_YEAR_0


def date_parts(days: Tensor) -> Tensor:
    """(rows, dates) -> (rows, dates × 4): each one's place in the year, the month, the week and the day."""
    whole = days.op("Floor")
    years = (whole + (_MARCH_OF_YEAR_0 + 2)) // 365.2425  # from March, and at most one too many
    years = years.where(_first_of_march(years) > whole, years - 1)
    since_march = whole - _first_of_march(years)
    in_month = since_march - (153 * ((5 * since_march + 2) // 153) + 2) // 5
    in_year = (whole - _first_of_march(years - 1)).where(since_march > 305, since_march) - 306
    shares = [in_year / 365, in_month / 30, (whole + 3) % 7 / 6, days - whole]
    return (3 * concatenate([share.unsqueeze() for share in shares]) - 1.5).reshape(0, -1)


def encoded_units(values: Tensor, encoded: EncodedSchema) -> Tensor:
    """Parsed rows -> the features' units (rows, units).

    They are computed in float64 and then rounded to float32, as in training. So a value falls on the same
    side of every bin edge.
    """
    features = encoded.schema.features
    codings, parts = encoded.encoder.codings[: len(features)], []
    numbers = [at for at, coding in enumerate(codings) if not coding.categories]
    others = [at for at, coding in enumerate(codings) if coding.categories]
    if own := [codings[at] for at in numbers]:
        units = (values.take(numbers) - [each.centres[0] for each in own]) / [each.scale for each in own]
        units = units.clip(-FARTHEST, FARTHEST)
        if any(is_squashed := [each.squashed for each in own]):
            size = units.op("Abs") / SQUASH  # runtimes have `Asinh` for float32 alone
            squashed = SQUASH * units.op("Sign") * (size + (size * size + 1).op("Sqrt")).op("Log")
            units = units.where(
                values.graph.constant(is_squashed, bool), squashed.where(units.isnan(), np.nan)
            )
        if any(is_flat := [each.degenerate is not None for each in own]):
            known, missing = np.hstack([each.encode(np.array([0, np.nan])) for each in own])
            units = units.where(
                values.graph.constant(is_flat, bool), units.like(known).where(units.isnan(), missing)
            )
        parts.append(units)
    for at in others:
        table = codings[at].encode(np.append(np.arange(len(features[at].categories)), np.nan))
        parts.append(values.like(table.astype(np.float32)).take(values.take(at).filled(-1), axis=0))
    owners = np.concatenate([np.flatnonzero(encoded.owners == at) for at in numbers + others])
    return concatenate(parts).take(owners.argsort()).astype(np.float32)
