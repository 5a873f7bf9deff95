"""How the pickles were made, with evo at commit 5420b16. They are never made anew."""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from evo import CausalNetClassifier, CausalNetRegressor

folder = Path(__file__).parent / "pickles"
a, b, noise = np.random.default_rng(0).normal(size=(3, 60)).round(2)
table = pd.DataFrame({"a": a, "b": np.where(noise > 1, np.nan, b), "site": np.where(b > 0, "north", "south")})
table.head(12).to_csv(folder / "rows.csv", index=False)
rows, labels = pd.read_csv(folder / "rows.csv"), np.where(a + noise / 3 > 0, "ill", "well")
tiny = {"generations": 1, "population": 2, "random_state": 0}
default = {**tiny, "settings": {"model": {"steps": 16, "folds": 2, "hidden": 4, "bins": True, "ensemble": 2}}}
paper = {**tiny, "preset": "paper", "settings": {"model": {"epochs": 3, "restarts": 1}}}
estimators = {
    "default-classifier.pkl": CausalNetClassifier(**default).fit(table, labels),
    "default-regressor.joblib.gz": CausalNetRegressor(**default).fit(table, np.c_[a + b, a * b]),
    "paper-classifier.joblib": CausalNetClassifier(**paper).fit(table, np.digitize(a, [-0.5, 0.5])),
    "paper-regressor.joblib.z": CausalNetRegressor(**paper).fit(table, a + b),
    "pipeline.joblib.xz": make_pipeline(FunctionTransformer(), CausalNetClassifier(**paper)).fit(
        table, labels
    ),
}
answers = {}
for name, estimator in estimators.items():
    if name.endswith(".pkl"):
        (folder / name).write_bytes(pickle.dumps(estimator))
    else:
        joblib.dump(estimator, folder / name)
    model = (estimator[-1] if name.startswith("pipeline") else estimator).model_
    answers[name] = {
        "predict": estimator.predict(rows).tolist(),
        "numbers": getattr(estimator, "predict_proba", estimator.predict)(rows).tolist(),
        "imputed": model.impute(rows)["b"].tolist(),
    }
(folder / "answers.json").write_text(json.dumps(answers) + "\n")
