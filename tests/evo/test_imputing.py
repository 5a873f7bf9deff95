"""Filling missing values: once, several times, and on the way to a prediction."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import evo
from benchmarks.imputation import pooled
from evo.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::evo.DataWarning")
QUICK = {"settings": {"search.method": "none"}, "random_state": 0}


def visits(rows=300):
    rng = np.random.default_rng(0)
    severity = rng.normal(size=rows)
    whole = pd.DataFrame(
        {
            "cost": np.exp(severity + rng.normal(size=rows) / 4),
            "days": pd.array(rng.poisson(np.exp(severity)), "Int64"),
            "flag": (severity > 0.5).astype(float),
            "ward": pd.Categorical(np.where(severity > 0, "acute", "day")),
        }
    )
    return whole.mask(rng.random(whole.shape) < 0.2)


@pytest.fixture(scope="module")
def imputer():
    return evo.CausalNetImputer(**QUICK).fit(visits())


def test_filled_cells_are_possible_values_of_the_columns_own_types(imputer):
    table = visits()
    for filled in (imputer.transform(table), *imputer.impute_multiple(table, 2)):
        assert filled.dtypes.equals(table.dtypes) and filled.notna().all(axis=None)
        pd.testing.assert_frame_equal(filled.mask(table.isna()), table)
        assert set(filled["flag"]) == {0, 1} and (filled["cost"] > 0).all() and (filled["days"] >= 0).all()


def test_one_row_gets_numbers_and_not_text(imputer):
    (row,) = imputer.transform(pd.DataFrame([{"cost": 6.0, "days": None, "flag": None, "ward": None}])).values
    assert row[1] >= 2 and row[1] % 1 == 0 and row[2:].tolist() == [1, "acute"]


def test_draws_differ_and_repeat_with_the_seed(imputer):
    (first, second), (again,) = imputer.impute_multiple(visits(), 2), imputer.impute_multiple(visits(), 1)
    assert first.equals(again) and not first.equals(second)
    with pytest.raises(evo.UserError, match="20 rows"):
        imputer.impute_multiple(visits(5))


def test_pooled_draws_keep_a_slope_that_one_filling_inflates():
    x, noise = (rng := np.random.default_rng(0)).normal(size=(2, 2000))
    table = np.column_stack([np.where(rng.random(2000) < 0.4, np.nan, x), 0.5 * x + noise])
    imputer = evo.CausalNetImputer(**QUICK).fit(table)
    (drawn, reach), (once, _) = pooled(imputer.impute_multiple(table, 5)), pooled([imputer.transform(table)])
    assert abs(drawn - 0.5) < reach < 0.12 and once > 0.65


def test_the_command_writes_the_draws_one_below_the_other(imputer, tmp_path):
    imputer.model_.save(tmp_path / "model")
    visits().to_csv(tmp_path / "visits.csv", index=False)
    ended = CliRunner().invoke(app, ["impute", f"{tmp_path}/model", f"{tmp_path}/visits.csv", "--draws", "2"])
    drawn = pd.read_csv(io.StringIO(ended.stdout))
    assert drawn["draw"].tolist() == [1] * 300 + [2] * 300 and drawn.notna().all(axis=None)


def test_a_cell_that_was_never_missing_in_training_is_guessed_from_the_others():
    x = (rng := np.random.default_rng(0)).normal(size=(600, 1)) + rng.normal(size=(600, 3)) / 10
    regressor = evo.CausalNetRegressor(effort=0.05, random_state=0).fit(x, x[:, 0])
    model, gappy = regressor.model_._model, x * [np.nan, 1, 1]
    unaided = replace(model, always_known=model.always_known[:0])
    errors = [np.std(each.predict_values(gappy)[0] - x[:, 0]) for each in (model, unaided)]
    assert errors[0] < 0.25 < 0.5 < errors[1]
