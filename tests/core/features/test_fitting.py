"""What holds for every kind of column, and the traps."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

from evo_core.bundle import Bundle
from evo_core.data.texts import Texts
from evo_core.errors import UserError
from evo_core.features.fitting import fit, load
from evo_core.features.formulas import parse
from evo_core.onnx_graph import Graph
from tests.core.features.tables import FILLER, sales, source_of

EXPORTED = [
    "target(shop)",
    "target(item)",
    'target(price,"sold on":month)',
    'count("sold on":year,"sold on":day,price:4)',
    'mean(price;"sold on":hour,"sold on":weekday)',
    "deviation(price;item)",
    "ratio(price,area)",
    'effects(item,shop,price:8,area*shop,"sold on":date)',
]
FORMULAS = [*EXPORTED, "target(shop:rare)", "text(remark)"]
TASKS = ["two classes", "ten classes", "two numbers"]
TRAINING, NEW = np.arange(700), np.arange(700, 900)


@cache
def source_for(task="two classes"):
    frame, signal = sales()
    targets = {
        "two classes": signal > 0,
        "ten classes": pd.qcut(signal, 10, labels=False),
        "two numbers": np.column_stack([1000 + 50 * signal, -signal]),
    }
    return source_of(frame, targets[task], len(TRAINING))


@cache
def fitted_for(text, task="two classes"):
    return fit(parse(text), source_for(task), TRAINING)


def on_texts(fitted, strings):
    return fitted.transform(np.empty((len(strings), 0)), Texts.of({fitted.column: strings}))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("text", FORMULAS)
def test_a_stored_column_gives_one_answer_for_any_batch(text, task):
    source, (fitted, values) = source_for(task), fitted_for(text, task)
    opened, expected = load(Bundle.from_bytes(fitted.to_bundle().to_bytes())), fitted.on(source, NEW)
    assert (values.shape, values.dtype, expected.dtype) == ((700, fitted.width), np.float32, np.float32)
    for rows in (NEW, NEW[:1], NEW[:0]):
        found = opened.transform(source.values[rows], source.texts.only(rows))
        np.testing.assert_array_equal(found, expected[: len(rows)])


def test_onnx_equals_transform():
    values = source_for().values.copy()
    values[:4, 1:5] = np.array([1e300, -1e300, 0, 2.0**53])[:, None]
    columns = [fitted_for(text, "two numbers")[0] for text in EXPORTED]
    graph = Graph()
    given = graph.input("values", float, ["rows", values.shape[1]])
    outputs = {f"column {at}": (each.onnx(given), ["rows", each.width]) for at, each in enumerate(columns)}
    session = onnxruntime.InferenceSession(graph.to_bytes(outputs))
    for rows in (values, values[:1]):
        for column, found in zip(columns, session.run(None, {"values": rows}), strict=True):
            np.testing.assert_allclose(
                found, column.transform(rows, Texts()), 1e-6, 1e-5, err_msg=column.spelling
            )
    with pytest.raises(UserError, match=r"text\(remark\)"):
        fitted_for("text(remark)")[0].onnx(given)


@pytest.mark.parametrize("text", FORMULAS)
def test_a_row_of_no_weight_changes_nothing(text):
    source, weights = source_for(), np.random.default_rng(0).uniform(0.2, 3, 900) * (np.arange(900) % 7 > 0)
    rows = np.flatnonzero(weights)
    without = replace(source, values=source.values[rows], texts=source.texts.only(rows), y=source.y[rows])
    expected, theirs = fit(parse(text), replace(without, weights=weights[rows]), np.arange(len(rows)))
    found, ours = fit(parse(text), replace(source, weights=np.maximum(weights, 1e-12)), np.arange(900))
    assert found.to_bundle().to_bytes() == expected.to_bundle().to_bytes()
    np.testing.assert_array_equal(ours[rows], theirs)


@pytest.mark.parametrize("text", ["target(area)", "effects(area,shop)", "text(remark)"])
def test_weights_count(text):
    source = source_for()
    is_first = source.values[:, source.indices["area"]] == 0
    if text == "text(remark)":
        is_first = np.array(["very" in remark for remark in source.texts.strings(source.indices["remark"])])
    is_heavy = np.arange(900) % 2 == 0  # the light rows say the opposite
    weighted = replace(source, y=(is_first == is_heavy) * 1, weights=np.where(is_heavy, 20.0, 1.0))
    values = fit(parse(text), weighted, TRAINING)[0].on(source, NEW)[:, 0]
    assert values[is_first[NEW]].mean() > values[~is_first[NEW]].mean() + 2


@pytest.mark.parametrize("split", ["random", "groups", "times", "both"])
def test_a_rows_statistic_knows_only_the_targets_that_the_split_allows(split):
    rng, source = np.random.default_rng(0), source_for()
    groups, times = rng.integers(300, size=900), rng.integers(100, size=900)
    source = replace(
        source,
        groups=groups if split in ("groups", "both") else None,
        times=times if split in ("times", "both") else None,
    )
    before = fit(parse("target(shop)"), source, TRAINING)[1]
    for row in np.flatnonzero(before[:, 0])[:4]:
        is_barred = np.arange(900) == row
        is_barred |= (groups == groups[row]) & (source.groups is not None)
        is_barred |= (times >= times[row]) & (source.times is not None)
        after = fit(parse("target(shop)"), replace(source, y=source.y ^ is_barred), TRAINING)[1]
        assert (after[row] == before[row]).all() and (after != before).any()


@pytest.mark.parametrize("text", ["effects(item,shop,item*shop)", "text(remark)"])
@pytest.mark.parametrize("has_classes", [True, False])
def test_a_score_finds_nothing_in_noise(text, has_classes):
    noise = np.random.default_rng(1).normal(size=900)
    source = replace(source_for(), y=(noise > 0.5) * 1 if has_classes else noise, has_classes=has_classes)
    fitted, values = fit(parse(text), source, TRAINING)
    mean = source.y[TRAINING].mean()
    for scores in (values, fitted.on(source, NEW)):
        assert (expit(scores) if has_classes else scores) == pytest.approx(mean, abs=0.005)


@pytest.mark.parametrize("text", ["text(remark)", 'effects(item,shop,price:8,area*shop,"sold on":date)'])
def test_a_score_is_a_prediction_as_it_stands(text):
    two, ten, numbers = (fitted_for(text, task)[0].on(source_for(task), NEW) for task in TASKS)
    y = [source_for(task).y[NEW] for task in TASKS]
    assert log_loss(y[0], expit(two)) < 0.95 * np.log(2)
    assert log_loss(y[1], softmax(ten, axis=1)) < np.log(10)
    assert (((numbers - y[2]) ** 2).mean(axis=0) < 0.85 * y[2].var(axis=0)).all()


@pytest.mark.parametrize("text", FORMULAS)
def test_a_handful_of_rows_gives_columns_that_say_nothing(text):
    source = source_for()
    for rows in (TRAINING[:1], TRAINING[:4]):
        fitted, values = fit(parse(text), source, rows)
        assert not np.isinf(values).any()
        if not text.startswith("ratio"):
            assert (pd.DataFrame(fitted.on(source, NEW)[:, 0]).nunique() <= 1).all()


def test_ids_that_never_recur_leave_no_trace():
    y = np.random.default_rng(0).integers(2, size=500)
    source = source_of(pd.DataFrame({"id": np.arange(500) * 13}), y)
    fitted, values = fit(parse("target(id)"), source, np.arange(500))
    assert not values.any() and not fitted.on(source, np.arange(500)).any()
    assert sum(array.size for array in fitted.to_bundle().arrays.values()) < 10


def test_an_unseen_id_has_no_effect():
    values = source_for().values[NEW].copy()
    values[:, source_for().indices["item"]] = 10**9 + NEW
    assert (fitted_for("target(item)")[0].transform(values, Texts()) == 0).all(axis=1).mean() > 0.95


def test_a_word_of_four_rows_is_not_learned():
    remarks = ["Zebulon" if row < 4 else "Xanthippe" if row < 9 else FILLER[row % 4] for row in range(200)]
    source = source_of(pd.DataFrame({"remark": remarks}), np.array([each != "the" for each in remarks]))
    fitted, _ = fit(parse("text(remark:words)"), source, np.arange(200))
    empty, rare, common = on_texts(fitted, ["", "Zebulon", "Xanthippe"])
    assert rare == empty < common


@pytest.mark.parametrize(
    "words", [("好", "差", "这个东西很"), ("хорошо", "плохо", "это было "), ("👍", "👎", "ok")]
)
def test_text_in_any_script_is_read_and_explained(words):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=150)
    remarks = [words[2][rng.integers(2) :] + words[1 - each] for each in y]
    fitted, _ = fit(parse("text(remark)"), source_of(pd.DataFrame({"remark": remarks}), y), np.arange(150))
    good, bad = on_texts(fitted, [words[2] + words[0], words[2] + words[1]])[:, 0]
    assert good > 2 and bad < -2
    assert max(fitted.word_contributions(f"{words[2]}{words[0]}"), key=lambda pair: pair[1])[0] == words[0]


def test_odd_remarks_get_sensible_scores():
    fitted, values = fitted_for("text(remark)")
    scores = on_texts(
        fitted, ["", " \n", "\x00\ud800", "x" * 10**6, "lovely " * 150_000, "awful " * 170_000]
    )[:, 0]
    assert np.abs(scores[:4]).max() < 1 and scores[4] > 0 > scores[5]
    assert np.abs(scores).max() < 2 * np.abs(values).max()
    assert fitted.word_contributions("") == []
