"""Text, IDs and rare cells: they are used, and a schema holds none of them."""

import numpy as np
import pandas as pd
import pytest

from evo_core.bundle import Bundle
from evo_core.data.encoding import Encoder
from evo_core.data.frames import parsed, texts_of
from evo_core.data.inference import describe
from evo_core.data.parse import parse_rows
from evo_core.data.preparation import split_table
from evo_core.data.schema import Column
from evo_core.data.splits import SplitSettings
from evo_core.data.task import Task
from evo_core.data.texts import Texts
from evo_core.errors import UserError
from evo_core.io.settings import TableSettings
from evo_core.serialisation import pack, unpack
from evo_core.types import Record

ROWS = 200


def prepared(split=None, data=None, **columns):
    frame = pd.DataFrame(columns)
    frame = frame if "y" in frame else frame.assign(y=np.arange(len(frame)) % 2 == 0)
    settings = TableSettings(target="y", **data or {})
    return frame, *split_table(Task(settings, SplitSettings(**split or {}), Record(), 0), frame)


def phrases(letters, words, joint=" ", size=4):
    rng = np.random.default_rng(0)
    vocabulary = ["".join(rng.choice(list(letters), size)) for _ in range(500)]
    return [joint.join(rng.choice(vocabulary, words)) for _ in range(ROWS)]


def test_a_schema_holds_just_the_cells_of_five_training_rows():
    codes = [f"k{size}" for size in range(1, 20) for _ in range(size)]
    frame, table, parts = prepared(code=codes, x=np.arange(len(codes)) % 97)
    counts = frame["code"].iloc[parts.train].value_counts()
    column, cells = table.schema.features[0], table.values[:, 0]
    assert set(column.categories) == set(counts.index[counts >= 5]) and column.rare == (counts < 5).sum()
    assert ((cells < 0) == ~frame["code"].isin(column.categories)).all() and len(set(cells)) == 19
    np.testing.assert_array_equal(parse_rows(frame, table.schema.columns)[0], table.values)
    [[unseen], [alike], [missing]] = parsed([{"code": "new"}, {"code": " NEW"}, {"code": None}], [column])
    assert unseen == alike < 0 and np.isnan(missing)
    units = Encoder.learn(table.schema, table.values, parts.train, "robust").encode(table.values)
    assert (np.isnan(units[:, 0]) == (cells < 0)).all()


def test_a_row_of_no_weight_does_not_count_for_a_category():
    columns = {"code": ["a"] * 5 + ["b"] * 15, "w": [0] + [1] * 19}
    assert prepared({"test": 0}, {"weight": "w"}, **columns)[1].schema.features[0].categories == ("b",)


def test_a_column_of_an_older_model_counts_a_new_category_as_missing():
    values, notes = parse_rows(
        pd.DataFrame({"c": ["b"]}), [Column(name="c", kind="categorical", categories=("a",))]
    )
    assert np.isnan(values).all() and "'b'" in notes[0]


@pytest.mark.parametrize("scaling", ["standard", "range", "robust"])
def test_no_rare_cell_is_in_a_note_a_range_or_an_encoder(scaling, tmp_path):
    def with_secret(usual, *secrets):
        return [*secrets, *np.resize(np.array(usual, object), ROWS - len(secrets))]

    numbers = np.random.default_rng(0).uniform(1, 2, ROWS).round(2)
    columns = {
        "extreme": with_secret(numbers, 77771.5, -7777.25),
        "bound": with_secret(numbers.astype(str), ">7777.5"),
        "sparse": with_secret([None], 7777.0),
        "mixed": with_secret(["1", "many", "few"], "x7777"),
        "twins": with_secret(["a", "b"], "7777q", "7777Q"),
        "zeros": with_secret(["12", "13", "25"], "07777"),
        "y": with_secret(numbers[::-1], 777712.0),
    }
    pd.DataFrame(columns).assign(twins="7777new", extreme=7777e9).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    _, table, parts = prepared({"test_source": str(path)}, **columns)
    stored = table.schema.model_dump_json() + str(describe(table.schema))
    assert "7777" not in stored and len(table.schema.notes) >= 6
    assert table.schema.features[0].range == (-10_000, 80_000)
    for coding in Encoder.learn(table.schema, table.values, parts.train, scaling).codings:
        ends = [coding.centres[0] + sign * coding.scale for sign in (-1, 0, 1)]
        assert not np.isclose(np.array(ends)[:, None], [77771.5, -7777.25, 7777, 777712]).any()


@pytest.mark.parametrize(
    "cells",
    [
        phrases("etaoinshr", 12),
        phrases("etaoinshr", 2),
        phrases("etaoinshr", 1, size=6),
        phrases("абвгдежз", 6),
        phrases("कखगािीु्", 5),
        phrases("的一是不了人我在有他", 4, ""),
        phrases("กขคงจฉิี", 4, ""),
        ["no damage"] * 160 + phrases("etaoinshr", 8)[:40],
        [f"order {row} came {'late' if row % 3 else 'early'}, 2 boxes" for row in range(ROWS)],
        [*phrases("etaoinshr", 5)[:150], *map(str, range(50))],
    ],
)
def test_a_table_of_text_alone(cells):
    _, table, _ = prepared(remark=cells)
    assert describe(table.schema)[0] == ("remark", "text") and table.texts.strings(0) == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["I do not agree at all", "I agree in part", "I do not know", "I agree in full", "I would not say"]
        * 40,
        phrases("etaoinshr", 2)[:40] * 10,
        [f"customer_{row // 2}" for row in range(ROWS)],
        [f"{row // 2 * 7919:08x}-a1" for row in range(ROWS)],
    ],
)
def test_answers_and_codes_are_no_text(cells):
    column = prepared(code=cells)[1].schema.features[0]
    assert column.kind == "categorical" and column.key


def test_the_user_decides_what_is_text():
    types = {"remark": "categorical", "code": "text"}
    _, table, _ = prepared(None, {"types": types}, remark=phrases("etaoin", 9), code=range(ROWS))
    assert table.schema.text_columns == (1,) and table.texts.strings(1)[:2] == ["0", "1"]
    with pytest.raises(UserError, match="a target holds classes or numbers"):
        prepared(None, {"types": {"y": "text"}}, x=range(ROWS))


def test_empty_huge_and_broken_remarks():
    _, table, _ = prepared(remark=phrases("etaoin", 9))
    records = [{"Remark": cell} for cell in ("", None, "N/A", " é ", "word " * 200_000, 7)]
    for given in (records, pd.DataFrame(records)):
        assert texts_of(given, table.schema).strings(0) == ["", "", "", "é", "word " * 2000, "7"]
        assert np.isnan(parsed(given, table.schema.features)[:, 0]).tolist() == [True] * 3 + [False] * 3
    assert Texts.of({0: ["\ud83d"]}).strings(0) == ["?"]


def test_some_rows_of_texts_are_stored_without_the_others():
    texts = Texts.of({1: ["één", "secret", ""], 4: ["x", "secret", "三"]})
    stored = pack(texts.only(np.array([2, 0]))).to_bytes()
    opened = unpack(Texts, Bundle.from_bytes(stored))
    assert (opened.strings(1), opened.strings(4)) == (["", "één"], ["三", "x"]) and b"secret" not in stored


def test_text_follows_its_rows_through_blanks_and_a_test_file(tmp_path):
    cells = phrases("etaoin", 9)
    pd.DataFrame({"remark": ["skipped", "kept"], "y": [None, True]}).to_csv(path := tmp_path / "t.csv")
    _, table, _ = prepared({"test_source": str(path)}, {"blank": 0.3}, remark=cells)
    expected = np.where(np.isnan(table.values[:, 0]), "", [*cells, "kept"]).tolist()
    assert table.texts.strings(0) == expected and 30 < expected.count("") < 90


def test_repeated_ids_are_keys_and_unique_ones_are_left_out():
    some = np.arange(ROWS) * 3 // 4
    columns = {"id": range(ROWS), "user_id": some, "shop": some % 40, "card": 2**60 + some, "grade": some % 5}
    _, table, _ = prepared(**columns)
    keys = {column.name: column.key for column in table.schema.features}
    assert keys == {"user_id": True, "shop": True, "card": True, "grade": False}
    assert describe(table.schema)[0][1].startswith("ID, with")
    assert len(set(table.values[:, 0])) == len(set(table.values[:, 2])) == 150
