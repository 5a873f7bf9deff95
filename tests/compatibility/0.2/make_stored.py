"""How `pickles/` and the later part of `fixtures/format-2` were made, with evo at commit 40af236.

They are never made anew.
"""

import contextlib
import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import evo

PICKLES = Path(__file__).absolute().parent / "pickles"
RUNS = PICKLES.parents[2] / "evo/fixtures/format-2"
TINY = {"folds": 2, "ensemble": 3, "steps": 32, "hidden": 4, "layers": [1, 2], "width": [4, 8], "epochs": 4}

rng = np.random.default_rng(0)
a, b, noise = rng.normal(size=(3, 90)).round(2)
table = pd.DataFrame({"a": a, "b": np.where(noise > 1, np.nan, b), "site": np.where(b > 0, "north", "south")})
labels, amounts = np.where(a + noise / 3 > 0, "ill", "well"), np.exp(a + b / 2).round(2)


def pickles():
    table.head(12).to_csv("rows.csv", index=False)
    rows, tiny = pd.read_csv("rows.csv"), {"generations": 1, "population": 3, "random_state": 0}
    default = {**tiny, "effort": 0.02, "settings": {"model": TINY}}
    shallow = {**tiny, "preset": "shallow", "settings": {"model": {"steps": 16, "folds": 2, "hidden": 4}}}
    imputer = evo.CausalNetImputer(effort=0.02, random_state=0, settings=shallow["settings"])
    estimators = {
        "default-classifier.pkl": evo.CausalNetClassifier(**default).fit(table, labels),
        "default-regressor.joblib.gz": evo.CausalNetRegressor(**default).fit(table, np.c_[a + b, a * b]),
        "pipeline.joblib": make_pipeline(imputer, evo.CausalNetClassifier(**shallow)).fit(table, labels),
    }
    answers = {}
    for name, estimator in estimators.items():
        if name.endswith(".pkl"):
            Path(name).write_bytes(pickle.dumps(estimator))
        else:
            joblib.dump(estimator, name)
        model = (estimator[-1] if name.startswith("pipeline") else estimator).model_
        answers[name] = {
            "predict": estimator.predict(rows).tolist(),
            "numbers": getattr(estimator, "predict_proba", estimator.predict)(rows).tolist(),
            "imputed": model.impute(rows)["b"].tolist(),
        }
    Path("answers.json").write_text(json.dumps(answers) + "\n")


def answer(name, folder=None):
    """All that a model says of some rows."""
    model, rows = evo.load_model(folder or name), f"{name}-rows.csv"
    model.predict(rows).to_csv(f"{name}-answers.csv", index=False)
    uncertainty = model.predict_interval if name == "dated" else model.predict_set
    uncertainty(rows, 0.8).to_csv(f"{name}-uncertainty.csv", index=False)
    model.explain(rows).to_csv(f"{name}-explanations.csv", index=False)
    model.importances().to_csv(f"{name}-importances.csv")


def runs():
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(700, size=90), "D")
    rows = table.assign(day=days.strftime("%Y-%m-%d"), price=[f"${9 + x:.2f}" for x in noise])
    rows = rows.assign(weight=rng.integers(1, 4, 90), label=labels, amount=amounts)
    search = {"effort": 0.02, "population": 3, "generations": 2}
    common = {"search": search, "execution": {"backend": "local"}}
    decided = evo.RunConfig(
        data={"target": "label", "drop": "amount", "weight": "weight"},
        model=TINY | {"positive": "ill", "threshold": "f1"},
        **common,
    )
    dated = evo.RunConfig(
        data={"target": "amount", "drop": ["label", "weight"]}, split={"time": "day"}, model=TINY, **common
    )
    evo.run(decided, "decided", data=rows)
    evo.run(dated, "dated", data=rows)
    evo.run(decided, "inherited", data=rows, start_from="decided")
    evo.refit("decided", "refit")
    for name in ("decided", "dated", "inherited", "refit"):
        rows.head(4).to_csv(f"{name}-rows.csv", index=False)
        answer(name)

    methods = {"linear": None, "trees": {"estimator": "forest", "params": {"n_estimators": 3}}}
    base = {"search": {"population": 2, "generations": 1}}
    sweep = {"datasets": {"wiering": {"source": "generator:wiering:30"}}, "missing": [0.1], "repetitions": 1}
    evo.run_sweep(sweep | {"methods": methods, "base": base, "execution": {"backend": "local"}}, "rivals")
    for method in methods:
        model = evo.load_model(f"rivals/cells/wiering/0.1/{method}/0")
        model.predict("generator:wiering:30").head(4).to_csv(f"rivals-{method}-answers.csv", index=False)
    for lock in Path().rglob(".lock"):
        lock.unlink()


PICKLES.mkdir()
for folder, make in ((PICKLES, pickles), (RUNS, runs)):
    with contextlib.chdir(folder):
        make()
