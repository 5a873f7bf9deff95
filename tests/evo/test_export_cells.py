"""The graph reads a raw cell as `predict` does, and refuses what `predict` refuses or has to guess at."""

import datetime as dt
import random
import unicodedata
from contextlib import suppress

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from evo import UserError
from evo.export.columns import parsed_rows
from evo_core.data.inference import infer_schema
from evo_core.data.parse import parse_rows
from evo_core.data.schema import Column
from evo_core.data.values import read_texts
from evo_core.io.cells import Origin
from evo_core.io.settings import TableSettings
from evo_core.learners.tensors import date_parts
from evo_core.onnx_graph import Graph

COUNT = 500


def reader(column, after=lambda values: values, width=1):
    graph, options = Graph(), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    content = graph.to_bytes({"out": (after(parsed_rows(graph, [column])), ["rows", width])})
    runtime = onnxruntime.InferenceSession(content, options)
    kind = object if column.kind != "numeric" or column.is_date else float
    return lambda cells: runtime.run(None, {"x": np.array(cells, kind)})[0]


def inferred(trained, **more):
    return infer_schema(pd.DataFrame({"x": trained}), TableSettings(**more), tidy=False).schema.features[0]


CATEGORIES = (
    *(
        "red",
        "Dark Green",
        "a",
        "A",
        "Inc.",
        "Straße",
        "İzmir",
        "ÉCOLE",
        "o'clock",
        "東京",
        "Na",
        "N/A",
        "(x|y)*",
    ),
    *("7", "007", "-12", "0.5", "1500000", "27e3", "True", "0", "9:30", "12:05:00", "1.5.", "-"),
)
RESPELLINGS = [
    *(str.upper, str.lower, str.title, str.swapcase, str.casefold),
    *(lambda text, form=form: form.format(text) for form in (" {}", "{}\t", "\xa0{}\n", "{}.", "0{}", "+{}")),
    *(lambda text, end=end: text + end for end in (".0", ",00", ".000", ".0000", ":00", "x", "0")),
    *(
        lambda text, pair=pair: text.replace(*pair)
        for pair in ((" ", "\u2003 "), ("'", "\u2019"), (".", ","))
    ),
    lambda text: text.replace("-", "\u2212").replace("ß", "ss"),
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in text),
    lambda text: text[:-1],
]


@pytest.mark.parametrize("key", [False, True])
def test_categories_in_any_spelling(key):
    column = Column(name="x", kind="categorical", categories=CATEGORIES, missing=("unknown", "-99"), key=key)
    others = ["", "NA", "?", "unknown", "-99", "1", "false", "blue", "1.5E+06", "5e-1", ".5", "1.5", "12:05"]
    others += ["15e5", "0.15e7", "1.5e0006", "0e3", "2.7E+04", "27000", "270e2"]
    rng, cells = random.Random(0), [*CATEGORIES, *others] * 80
    for _ in range(3):
        cells = [rng.choice(RESPELLINGS)(cell) if rng.random() < 0.6 else cell for cell in cells]
    wanted = np.maximum(
        parse_rows(pd.DataFrame({"x": cells}), [column])[0], -1
    )  # all hashes are alike to ONNX
    is_same = np.isclose(reader(column)(cells), wanted, equal_nan=True)[:, 0]
    assert not set(np.array(cells)[~is_same]) and len(set(wanted[wanted >= 0])) == len(CATEGORIES)


TRAINED_DATES = [("2024-01-31", "2023-01-01"), ("31/01/2024", "01/02/2023"), ("1/31/64", "1/2/03")]
FORMS = (
    *(
        "{Y}-{m:02}-{d:02}",
        "{Y}/{m}/{d}",
        "{Y}.{m}.{d}",
        "{Y}-{m}/{d}",
        "{Y}-{m:02}",
        "{d}/{m}/{Y}",
        "{m}-{d}-{Y}",
    ),
    *(
        "{d}.{m}.{Y}",
        "{m}/{d}/{y:02}",
        "{d:02}.{m:02}.{y:02}",
        "{d} {b} {Y}",
        "{d}-{b}-{y:02}",
        "{d}th {b}. {Y}",
    ),
    *("{b} {d}, {Y}", "{b} {d} {y:02}", "{d:02}{b}{Y}", "{b} {Y}", "Tue, {d} {b} {Y}", "Monday {m}/{d}/{Y}"),
)
TIMES = (
    "",
    "T{H:02}:{M:02}",
    " {H}:{M:02}:07",
    ", {H}:{M:02} PM",
    " {H}:{M:02}:59.25am",
    "T{H}:{M:02}:01,1234567",
)
ZONES = ("", "", "Z", " UTC", "+01", "-0530", "+02:30", " GMT-03:00", " CET")


def written_date(rng):
    day, year = rng.choice([0, 1, 2, 12, 13, 28, 29, 30, 31, 32]), rng.randint(1895, 2105)
    month = rng.choice([2, *range(14)])
    name = dt.date(2000, (month - 1) % 12 + 1, 1).strftime("%B")[: rng.choice([3, 3, 4, 5, 9])]
    parts = {"Y": year, "y": year % 100, "m": month, "d": day, "b": rng.choice([name, name.upper()])}
    parts |= {"H": rng.choice([0, 7, 12, 12, 13, 23, 24]), "M": rng.choice([0, 5, 14, 26, 38, 47, 59, 60])}
    time = rng.choice(TIMES)
    text = rng.choice(FORMS) + time + (rng.choice(ZONES) if time else "")
    return rng.choice(["{}", " {} "]).format(text.format(**parts))


@pytest.mark.parametrize("trained", TRAINED_DATES)
def test_dates_in_any_form(trained):
    column, rng, taken = inferred(trained), random.Random(str(trained)), {}
    read, known = (
        reader(column),
        ["2023-02-30", "1900-02-29", "2000-02-29", "2024-01-31 01:00+01", " NA", "", "soon"],
    )
    for cell in [*known, *(written_date(rng) for _ in range(COUNT))]:
        notes = []
        with suppress(UserError):
            (days,) = read_texts([cell.strip()], column, Origin(), True, notes)
            if days is not None and not notes:
                taken[cell] = days
        if cell not in taken:
            with pytest.raises(Exception, match="x takes a date as a string"):
                read(["2024-01-31", cell])
    np.testing.assert_array_equal(read(list(taken))[:, 0], list(taken.values()))
    assert len(taken) > 50


@pytest.mark.parametrize(
    ("trained", "cells", "more"),
    [
        ([1.5, 0, 2.5], [0, -999, 3, np.nan, -np.inf], {"missing": [0, -999]}),
        ([4, 4], [4, 5, np.nan], {}),
        (["NA", "EU", "APAC"], ["NA", "eu", ""], {}),
    ],
)
def test_codes_for_missing_and_constant_columns(trained, cells, more):
    column = inferred(trained, **more)
    np.testing.assert_array_equal(reader(column)(cells), parse_rows(pd.DataFrame({"x": cells}), [column])[0])


def test_date_parts_follow_the_calendar():
    days = pd.date_range("1895-01-01", "2105-01-01", freq="13D")
    found = reader(inferred(TRAINED_DATES[0]), date_parts, 4)(days.astype(str))
    wanted = np.column_stack(
        [(days.day_of_year - 1) / 365, (days.day - 1) / 30, days.day_of_week / 6, 0 * days.day]
    )
    np.testing.assert_allclose(found, 3 * wanted - 1.5, atol=1e-12)
