"""From a user's table to coded rows, splits and limits."""

import numpy as np
import pandas as pd
import pytest

import evo
from evo.running.start import prepare
from evo_core.errors import UserError
from evo_core.families.interventions.dataset import NO_FOLD, Study
from evo_core.families.interventions.rows import Rows


def table(conditions=("none", "heat", "salt", "heat+salt"), rows=120, **columns):
    rng = np.random.default_rng(0)
    measured = {"growth": rng.normal(size=rows).round(3), "colour": rng.choice(["red", "green"], rows)}
    return pd.DataFrame({"condition": np.resize(conditions, rows), **measured, **columns})


def opened(frame, **sections):
    prepared = prepare(evo.RunConfig(family="interventions", **sections), frame)
    return (
        Study.from_bundle(prepared.search),
        Rows.from_arrays(prepared.test.arrays),
        " ".join(prepared.notes),
    )


def regimes(dataset, rows):
    return {dataset.layout.regime_name(regime) for regime in rows.actions}


@pytest.mark.parametrize(
    "conditions",
    [
        ("control", "heat", "salt", "salt + heat"),
        (" None", "heat ", "salt", "HEAT+Salt"),
        ("", "heat", "salt", "heat+salt"),
        (None, "heat", "salt", "heat+salt"),
        ("0", "1", "2.0", "1+2"),
        ("-", "Ca2+", "K+", "Ca2+ + K+"),
    ],
)
def test_conditions_may_be_spelt_as_people_do(conditions):
    assert np.array_equal(opened(table(conditions))[0].rows.actions, opened(table())[0].rows.actions)


@pytest.mark.parametrize(
    ("off", "on"), [(0, 1), (False, True), ("no", "Yes"), (None, "x"), ("-", "+"), (0.0, 1.0)]
)
def test_action_columns_say_the_same_as_a_condition_column(off, on):
    switches = {"heat": [off, on] * 60, "salt": [off, off, on, on] * 30}
    dataset, _, _ = opened(table(**switches).drop(columns="condition"), data={"actions": ["heat", "salt"]})
    expected = opened(table())[0]
    assert np.array_equal(dataset.rows.actions, expected.rows.actions)
    assert np.array_equal(dataset.rows.x, expected.rows.x)


def test_a_control_may_have_any_name():
    dataset, _, _ = opened(table(("DMSO", "heat", "salt")), data={"control": "dmso"})
    assert regimes(dataset, dataset.rows) == {"DMSO", "heat", "salt"} and len(dataset.layout.actions) == 2


def test_bins_hold_equally_many_training_rows_and_test_rows_leave_no_trace():
    frame, sections = table(), {"split": {"by": "alternating", "test": 0.5}, "data": {"bins": 4}}
    dataset, _, _ = opened(frame, **sections)
    growth = dataset.layout.variables[0]
    assert np.array_equal(dataset.rows.x[:, 0], pd.qcut(frame["growth"][::2], 4, labels=False))
    assert np.array_equal(
        dataset.rows.x[:, 0], pd.cut(frame["growth"][::2], [-9, *growth.cuts, 9], labels=False)
    )
    frame.loc[1::2, "growth"] += 100
    moved, test, _ = opened(frame, **sections)
    assert moved.layout.variables[0] == growth and (test.x[:, 0] == 3).all()


def test_ties_do_not_empty_a_bin_and_a_hole_is_a_level():
    counts = np.r_[np.zeros(90), 1:21, np.full(10, np.nan)]
    dataset, _, _ = opened(table(count=counts), split={"test": 0})
    assert dataset.layout.variables[2].labels == ("up to 0.5", "0.5 to 10", "over 10", "unknown")
    assert np.bincount(dataset.rows.x[:, 2]).tolist() == [90, 10, 10, 10]


def test_rows_are_held_out_evenly_from_every_regime():
    dataset, test, _ = opened(table())
    assert np.unique(test.actions, axis=0, return_counts=True)[1].tolist() == [6] * 4
    assert np.bincount(dataset.fold).tolist() == [32] * 3


@pytest.mark.parametrize("split", [{"regimes": ["salt+heat"]}, {"by": "regimes", "test": 0.25}])
def test_a_whole_regime_is_held_out_and_whole_regimes_validate(split):
    dataset, test, notes = opened(table(), split=split)
    assert regimes(dataset, test) == {"heat+salt"} and len(test) == 30
    assert regimes(dataset, dataset.rows[dataset.fold != NO_FOLD]) == {"none"}
    assert "independent" not in dataset.settings.pooling and "Independent pooling is left out" in notes


def wide(variables):
    cells = np.random.default_rng(0).integers(2, size=(120, variables))
    return table()[["condition"]].join(pd.DataFrame(cells).add_prefix("m"))


@pytest.mark.parametrize(
    ("variables", "kinds", "note"),
    [
        (
            18,
            ("dag", "crf", "mixture"),
            "Perfect pooling is left out: data.acts_on has no targets for 'heat'",
        ),
        (19, ("crf", "mixture"), "DAGs are left out: there are 19 measurements, and their limit is 18"),
        (22, ("mixture",), "The CRF is left out: the measurements have more than 2,097,152 joint states"),
    ],
)
def test_past_its_limit_a_model_is_left_out_with_a_note(variables, kinds, note):
    dataset, _, notes = opened(wide(variables))
    assert dataset.settings.kind == kinds and note in notes


@pytest.mark.parametrize(
    ("frame", "sections", "message"),
    [
        (table().rename(columns={"condition": "drug"}), {}, "data.actions, or the one that names"),
        (table(), {"data": {"condition": "conditon"}}, "'condition'"),
        (table(), {"data": {"actions": "growth"}}, "on or off in every row"),
        (table(heat=[0, 1, None] * 40), {"data": {"actions": "heat"}}, "on or off in every row"),
        (table(("none", "heat", None)), {}, "every row needs its condition"),
        (table(("heat",)), {}, "Every row has the same condition"),
        (table()[["condition"]], {}, "no column of measurements"),
        (table(), {"data": {"control": "nne"}}, "holds 'nne'.*'none'"),
        (table(), {"data": {"acts_on": {"haet": "growth"}}}, "'haet'.*never seen.*'heat'"),
        (table(), {"data": {"acts_on": {"heat": "grwth"}}}, "'growth'"),
        (table(), {"data": {"acts_on": {"heat": {"colour": "rde"}}}}, "no level 'rde'.*'red'"),
        (table(("none", "heat", "salt")), {"split": {"regimes": "heat+salt"}}, "No row has the regime"),
        (table(("none", "heat")), {"split": {"by": "regimes"}}, "too few regimes"),
        (table(), {"model": {"pooling": "perfect"}}, "No model is left.*data.acts_on"),
        (wide(19), {"model": {"kind": "dag"}}, "No model is left.*limit is 18"),
        (wide(201), {}, "201 measurements; the limit is 200"),
        (table([f"drug {number}" for number in range(120)]), {}, "120 actions.*the limit is 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_explained(frame, sections, message):
    with pytest.raises(UserError, match=message):
        opened(frame, **sections)


def test_a_level_that_few_rows_hold_is_not_named():
    frame = table(dose=np.resize([0.0, 1.0], 120), spike=np.resize([0.0, 0.0, 2.0], 120))
    frame.loc[[3, 4], "colour"], frame.loc[5, "dose"] = "zqviolet", 0.9137
    frame.loc[[6, 7, 8], "spike"] = [771.25, 772.25, 773.25]
    frame["died"] = np.where(frame.index == 9, "yes", "no")
    study, _, notes = opened(frame, split={"test": 0})
    labels = {variable.name: variable.labels for variable in study.layout.variables}
    assert labels["colour"] == ("green", "red", "unknown") and labels["dose"] == ("0", "1")
    assert labels["died"] == ("no", "yes")
    assert len(labels["spike"]) == 2 and study.rows.x[5, 2] == 1 and "'dose' has a rare" in notes
    assert not [cell for cell in ("zqviolet", "9137", "77") if cell in study.layout.model_dump_json() + notes]

    declared = opened(frame, data={"acts_on": {"heat": {"colour": "zqviolet"}}}, split={"test": 0})[0]
    assert declared.layout.variables[1].labels == ("green", "red", "zqviolet")
