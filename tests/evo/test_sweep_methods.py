"""Estimators and table families as a sweep's methods."""

import json
import sys
import types

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import evo
from evo.family import Bundle, GeneSpace, Record, Scale, register
from evo.storage.store import open_store
from evo.sweep.config import SweepConfig
from evo.sweep.costs import Cost
from evo.sweep.folder import SweepFolder
from evo.sweep.methods import check_ready, ready_methods
from evo_core.families.estimator.expressions import read, written
from evo_core.families.estimator.fitting import usual_inputs
from evo_core.families.table import TableFamily
from tests.evo.test_cli import command

LOCAL = {"execution": {"backend": "local"}}
NETWORK = {"preset": "paper", "model": {"epochs": 1}, "search": {"method": "none"}}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 90))
    table = pd.DataFrame({"a": a, "b [mm]": 50 * b, "kind": rng.choice(["p", "q", "r"], 90)})
    table.assign(y=np.where(a + b + noise / 2 > 0, "yes", "no")).to_csv(home / "classes.csv", index=False)
    table.assign(y=100 + 3 * a - b + noise / 5, z=a * b).to_csv(home / "values.csv", index=False)
    return {
        "classes": {"source": home / "classes.csv", "target": "y"},
        "values": {"source": home / "values.csv", "target": "y", "drop": "z"},
        "both": {"source": home / "values.csv", "target": ("y", "z")},
    }


def parts(data, cell):
    """A table's training rows and test rows in a cell."""
    table = pd.read_csv(data["source"])
    rows = Bundle.from_bytes((cell / "data/test.npz").read_bytes()).arrays["rows"]
    return table.drop(index=rows), table.iloc[rows]


def test_a_fixed_estimator_scores_as_it_does_in_scikit_learn(tables, tmp_path):
    columns = ColumnTransformer([("n", StandardScaler(), ["a", "b [mm]"]), ("c", OneHotEncoder(), ["kind"])])
    pipeline = make_pipeline(columns, LogisticRegression(C=0.3))
    config = {"datasets": {"d": tables["classes"]}, "methods": {"m": pipeline}, **LOCAL}
    [cell] = evo.run_sweep(config, tmp_path).itertuples()
    train, test = parts(tables["classes"], folder := tmp_path / "cells/d/0/m/0")
    expected = pipeline.fit(train.drop(columns="y"), train["y"]).predict_proba(test)
    assert (cell.evaluations, cell.log_loss) == (1, pytest.approx(log_loss(test["y"], expected)))
    np.testing.assert_allclose(evo.load_model(folder).predict(test)[["p_no", "p_yes"]], expected)

    assert not Bundle.from_bytes((folder / "model.npz").read_bytes()).arrays
    with pytest.raises(evo.UserError, match="Name the run's folder"):
        evo.load_model(folder / "model.npz").predict(test)
    assert cell.cpu_seconds > 0 and 0 < cell.predict_seconds_per_row < 1 and cell.model_bytes > 1000
    assert command("resume", tmp_path).exit_code == command("report", folder).exit_code == 0


def test_weights_and_several_targets_reach_the_estimator(tables, tmp_path):
    table = pd.read_csv(tables["both"]["source"]).assign(w=np.arange(1, 91)).drop(columns="kind")
    table.to_csv(tmp_path / "weighted.csv", index=False)
    data = {"source": tmp_path / "weighted.csv", "target": ["y", "z"], "weight": "w"}
    methods = {"ols": {"estimator": LinearRegression(), "keep_rows": True}}
    methods |= {"near": "sklearn.neighbors.KNeighborsRegressor", "svc": SVC()}
    cells = evo.run_sweep({"datasets": {"d": data}, "methods": methods, **LOCAL}, tmp_path / "out")
    train, test = parts(data, folder := tmp_path / "out/cells/d/0/ols/0")
    oracle = LinearRegression().fit(train[["a", "b [mm]"]], train[["y", "z"]], train["w"])
    predicted = evo.load_model(folder / "model.npz").predict(test)[["y", "z"]]
    np.testing.assert_allclose(predicted, oracle.predict(test[["a", "b [mm]"]]), atol=1e-5)
    errors = (predicted - test[["y", "z"]]).abs().mean(axis=1)
    assert cells["mae"][0] == pytest.approx(np.average(errors, weights=test["w"]))
    assert "takes no weights" in cells["cause"][1] and "needs a regressor" in cells["cause"][2]


@pytest.mark.parametrize(("model", "positive"), [({}, "ill"), ({"positive": "well"}, "well")])
def test_all_methods_are_scored_on_one_class_and_the_higher_score_wins(tables, tmp_path, model, positive):
    table = pd.read_csv(tables["classes"]["source"])
    table.assign(y=np.where(table["a"] > 0.4, "ill", "well")).to_csv(tmp_path / "rare.csv", index=False)
    data = {"source": tmp_path / "rare.csv", "target": "y"}
    methods = {"guess": "sklearn.dummy.DummyClassifier", "logistic": LogisticRegression(C=0.05)}
    config = {"datasets": {"d": data}, "methods": methods, "base": {"model": model}, "measure": "AUC"}
    cells = evo.run_sweep(config | LOCAL, tmp_path / "out")
    _, test = parts(data, folder := tmp_path / "out/cells/d/0/logistic/0")
    said = evo.load_model(folder).predict(test)
    assert set(cells["positive"]) == {positive}
    assert cells["f1"][1] == pytest.approx(f1_score(test["y"], said["y"], pos_label=positive))
    assert cells["auc"][1] == pytest.approx(roc_auc_score(test["y"] == "ill", said["p_ill"]))
    assert "| mean rank |  | 2.00 | 1.00 |" in (tmp_path / "out/summary.md").read_text()


def test_the_bases_metric_leads_the_summary_and_sets_an_estimators_threshold(tables, tmp_path):
    base = {"model": {"metric": "f1", "positive": "no"}}
    config = {"datasets": {"d": tables["classes"]}, "methods": {"m": "sklearn.dummy.DummyClassifier"}}
    evo.run_sweep(config | {"base": base} | LOCAL, tmp_path)
    decision = json.loads((tmp_path / "cells/d/0/m/0/result.json").read_text())["details"]["decision"]
    assert (decision["positive"], decision["missed"]) == ("no", 0) and decision["threshold"] < 0.5
    assert (tmp_path / "summary.md").read_text().startswith("## Test f1")


def test_an_estimator_reads_text_and_is_scored_on_later_rows_too(tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=200)
    moods = rng.choice(["good", "bad"], 200)
    remarks = [f"visit number {at} was really quite {mood} on the whole" for at, mood in enumerate(moods)]
    table = pd.DataFrame({"day": days, "remark": remarks, "y": np.arange(200) / 20 + 5 * (moods == "good")})
    table.to_csv(tmp_path / "visits.csv", index=False)
    words = CountVectorizer(vocabulary=["good"])
    columns = ColumnTransformer([("words", words, "remark"), ("day", "passthrough", ["day"])])
    methods = {"tree": make_pipeline(columns, DecisionTreeRegressor())}
    data = {"source": tmp_path / "visits.csv", "target": "y"}
    cells = evo.run_sweep({"datasets": {"d": data}, "methods": methods, **LOCAL}, tmp_path / "out")
    assert cells["rmse"][0] < 0.3 and 0.8 < cells["later.rmse"][0] < 1.6  # a tree cannot follow the trend on
    assert "Test rmse on later rows" in (tmp_path / "out/summary.md").read_text()


def test_autogluon_is_fitted_once_on_raw_cells_and_starts_no_ray(tables, tmp_path, monkeypatch):
    fits = []

    class TabularPredictor:
        def __init__(self, label, **options):
            self.options = options

        def fit(self, table, **options):
            fits.append((table, self.options | options))
            return self

        def predict_proba(self, table):
            return pd.DataFrame({1: (chance := 0.1 + 0.8 * (table["a"] > 0)), 0: 1 - chance})

        delete_models = save_space = persist = disk_usage = lambda *_, **__: 123

    monkeypatch.setitem(sys.modules, "autogluon.tabular", types.SimpleNamespace(**locals()))
    monkeypatch.setattr("evo_core.families.estimator.family.find_spec", lambda name: True)
    methods = {"ag": {"estimator": "autogluon", "params": {"time_limit": 7}}}
    base = {"model": {"metric": "auc", "positive": "no"}}
    config = {"datasets": {"d": tables["classes"]}, "methods": methods, "base": base}
    [cell], [(table, options)] = evo.run_sweep(config | LOCAL, tmp_path).itertuples(), fits
    assert cell.auc > 0.6 and cell.model_bytes == 123 and np.isnan(cell.fitness)
    assert set(table["kind"]) == set("pqr") and table["kind"].dtype != "category"
    assert (options["time_limit"], options["eval_metric"], options["positive_class"]) == (7, "roc_auc", 0)
    assert options["ag_args_ensemble"] == {"fold_fitting_strategy": "sequential_local"}
    assert (options["fit_strategy"], options["ds_args"]) == ("sequential", {"memory_safe_fits": False})


def test_a_space_in_yaml_is_searched_from_the_estimators_own_values(tables, tmp_path):
    (tmp_path / "sweep.yaml").write_text(f"""
        datasets: {{d: {{source: '{tables["classes"]["source"]}', target: y}}}}
        missing: 0.2
        base: {{preset: paper, model: {{epochs: 1}}, search: {{population: 4, generations: 2}}}}
        methods:
          svm:
            estimator: [sklearn.svm.SVR, sklearn.svm.SVC]
            params: {{shrinking: false, tol: 1e-2, epsilon: 0.5}}
            space: {{C: {{low: 1, high: 100, log: true}}, kernel: [linear, rbf], degree: {{low: 2, high: 4}}}}
            model: {{folds: 2}}
    """)
    outcome = command("sweep", tmp_path / "sweep.yaml", "--out", tmp_path / "out", "--backend", "local")
    assert outcome.exit_code == 0, outcome.stderr
    trials = evo.load_trials(tmp_path / "out/cells/d/0.2/svm/0")
    assert trials.loc[0, ["C", "kernel", "degree"]].tolist() == [1, "rbf", 3]
    assert len(trials) == 8 and trials["C"].between(1, 100).all() and (trials["C"] % 1).any()
    assert set(trials["degree"]) <= {2, 3, 4} and set(trials["kernel"]) == {"linear", "rbf"}
    assert trials["fitness"].min() < np.log(2)  # its scores have become probabilities
    assert command("resume", tmp_path / "out").exit_code == 0


def test_the_ready_methods_learn_on_the_rows_and_blanks_of_the_networks(tables, tmp_path):
    small = {"forest": {"n_estimators": 10}, "boosting": {"max_iter": 20, "min_samples_leaf": 5}}
    small |= {"mlp": {"max_iter": 60}, "lightgbm": {"min_child_samples": 5, "n_estimators": 20}}
    methods = {
        name: {"estimator": name, "params": small.get(name, {}), "model": {"folds": 1}}
        for name in ready_methods()
        if name != "autogluon"
    }
    config = {
        "datasets": {name: tables[name] for name in ("classes", "values")},
        "missing": 0.1,
        "base": NETWORK,
        "methods": methods | {"network": {}},
    }
    cells = evo.run_sweep(config | LOCAL, tmp_path)
    assert set(cells["status"]) == {"finished"}, cells["cause"].tolist()
    assert cells.groupby("dataset")["split"].nunique().tolist() == [1, 1] and cells["split"].nunique() == 2
    for state in SweepFolder(open_store(tmp_path)).cell_states():
        result = SweepFolder(open_store(tmp_path)).run_of(state.name).result()
        measure = "error" if state.dataset == "classes" else "rmse"
        assert state.method == "network" or state.test[measure] < 0.8 * result.baseline[measure], state.name


class Penalty(Record):
    penalty: float


class Ridge(TableFamily):
    def space(self, search):
        return GeneSpace(Penalty, {"penalty": Scale(0.01, 10)})

    def train(self, genome, rows):
        x = np.nan_to_num(rows.x)
        weights = np.linalg.solve(
            x.T @ x + genome.penalty * np.eye(x.shape[1]), x.T @ (rows.y - rows.y.mean())
        )
        return Bundle({"mean": rows.y.mean()}, {"weights": weights})

    def predict(self, fitted, rows):
        return np.nan_to_num(rows.x) @ fitted.arrays["weights"] + fitted.meta["mean"]


def test_a_table_family_is_paired_and_one_that_splits_for_itself_is_not(tables, tmp_path, caplog):
    from examples.own_family import KernelRidge

    class OwnSplit(KernelRidge):
        def prepare(self, task, given=None):
            return super().prepare(task, pd.read_csv(task.data.source)[["a", "y"]])

    register("ridge", Ridge)
    register("own split", OwnSplit)
    search = {"search": {"population": 2, "generations": 2}}
    methods = {"network": NETWORK | {"preset": "shallow", "model": {"steps": 4}}}
    methods |= {"ridge": {"family": "ridge", **search}, "kernel": {"family": "own split", **search}}
    config = {"datasets": {"d": tables["values"]}, "missing": 0.2, "methods": methods, **LOCAL}
    network, ridge, kernel = evo.run_sweep(config, tmp_path).itertuples()
    assert network.split == ridge.split != kernel.split and ridge.rmse < 2.5
    theirs, ours = (
        Bundle.from_bytes((tmp_path / f"cells/d/0.2/{method}/0/data/search.npz").read_bytes())
        for method in ("network", "ridge")
    )
    np.testing.assert_array_equal(np.isnan(theirs.arrays["values"]), np.isnan(ours.arrays["values"]))
    np.testing.assert_array_equal(theirs.arrays["keys"], ours.arrays["keys"])
    summary = (tmp_path / "summary.md").read_text()
    assert "| ridge | kernel | not paired |  |  |" in summary and "| network | ridge | not" not in summary
    assert "'own split' prepares its own data" in caplog.text and "'ridge' prepares" not in caplog.text


def test_a_class_from_a_script_travels_to_the_workers(tables, tmp_path, shared_ray):
    class Sign(ClassifierMixin, BaseEstimator):
        def __init__(self, column=2):
            self.column = column

        def fit(self, x, y):
            return self

        def predict(self, x):
            return x[:, self.column] > 0

    methods = {"sign": {"estimator": Sign(), "space": {"column": range(3)}, "search": {"generations": 1}}}
    config = {"datasets": {"d": tables["classes"]}, "methods": methods}
    local = evo.run_sweep(config | LOCAL, tmp_path / "local")
    assert local["status"][0] == "finished" and local["fitness"][0] < np.log(2)
    scores = local.columns.drop(list(Cost.model_fields))
    pd.testing.assert_frame_equal(evo.run_sweep(config, tmp_path / "ray")[scores], local[scores])


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(C=3, kernel="3", class_weight={0: 1, 1: 2.5}, coef0=-np.inf),
        LogisticRegressionCV(Cs=np.array([0.1, 1]).tolist(), cv=KFold(3, shuffle=True, random_state=1)),
        make_pipeline(FunctionTransformer(np.log1p), SelectKBest(chi2, k=2), DecisionTreeClassifier()),
        ColumnTransformer([("it's", OneHotEncoder(dtype=np.int8), slice(0, 2)), ("b", "drop", ["None"])]),
    ],
)
def test_an_estimator_is_read_as_it_was_written(estimator):
    text = yaml.safe_load(yaml.safe_dump(written(estimator)))
    assert repr(read(text)) == repr(estimator) and "._" not in text


def test_missing_values_stay_for_an_estimator_that_takes_them():
    near, tree, scaler = KNeighborsClassifier(), DecisionTreeClassifier(), StandardScaler()
    cases = [tree, make_pipeline(scaler, KNNImputer(), near), near, make_pipeline(scaler, near)]
    assert list(map(usual_inputs, cases)) == ["missing", "missing", "filled", "filled"]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("forrest", "Did you mean 'forest'"),
        ("sklearn.svm.SVM", "Cannot import sklearn.svm.SVM"),
        ("pathlib.Path('x')", "no estimator's class"),
        ("sklearn.svm.SVC(C=len('a'))", "neither a plain value"),
        ("sklearn.svm.SVC(c=1)", "cannot be made"),
        ("sklearn.impute.SimpleImputer", "no estimator that predicts"),
        ({"estimator": "forest", "params": {"max_dept": 2}}, "Did you mean 'max_depth'"),
        ({"estimator": SVC(), "space": {"C": {"low": 0, "high": 1, "log": True}}}, "range of 'C'"),
        ({"estimator": SVC(), "space": {"C": {"low": "a", "high": 1}}}, "range of 'C'"),
        ({"estimator": "linear", "validated": False}, "searched by cross-validation"),
        ({"estimator": SVC(), "family": "carving"}, "not both"),
        (make_pipeline(FunctionTransformer(lambda x: x), SVC()), "cannot be stored as text"),
    ],
)
def test_a_bad_estimator_is_refused_before_the_sweep_starts(method, message, tmp_path):
    with pytest.raises(evo.UserError, match=message):
        evo.run_sweep(
            {"datasets": {"d": {"source": "sklearn:iris"}}, "methods": {"m": method}, **LOCAL}, tmp_path / "o"
        )
    assert not (tmp_path / "o").exists()


def test_only_the_ready_methods_are_served():
    def sweep(methods):
        return SweepConfig.parse({"datasets": {"d": {"source": "sklearn:iris"}}, "methods": methods})

    check_ready(
        sweep({"evolution": None, "forest": None, "l": {"estimator": "linear", "search": {"effort": 2}}})
    )
    for method in (
        "sklearn.svm.SVC",
        ["forest", "sklearn.svm.SVC"],
        {"estimator": "forest", "params": {"n_estimators": 10**9}},
        {"estimator": "forest", "model": {"estimator": "sklearn.svm.SVC"}},
    ):
        with pytest.raises(evo.UserError, match="only the ready estimators"):
            check_ready(sweep({"m": method}))


def test_a_method_with_settings_is_a_network_whatever_its_name():
    config = SweepConfig(datasets={"d": {}}, methods={"linear": {}, "forest": None})
    assert [cell.config.family for cell in config.cells()] == ["causal", "evo.sklearn"]
