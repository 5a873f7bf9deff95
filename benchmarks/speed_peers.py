"""A whole search as people run it today, on two cores. It prints how many networks it trained and scored.

    python -m benchmarks.speed_peers optuna|tune FILE SECONDS narrow|wide

A trial picks columns, a width and a rate, and keeps the best of three of scikit-learn's MLPs.
"""

import multiprocessing
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier

from evo_core.types import Floats

RESTARTS, EPOCHS, BATCH, RATES = 3, 30, 32, (0.005, 0.2)
WIDTHS = {"narrow": (2, 8), "wide": (16, 128)}  # hidden units, as in the presets paper and shallow


def mlp(hidden: int, rate: float, epochs: int) -> MLPClassifier:
    warnings.simplefilter("ignore")  # that a fixed number of epochs has not converged
    options = {"batch_size": BATCH, "max_iter": epochs, "n_iter_no_change": epochs, "alpha": 0}
    return MLPClassifier((hidden,), "logistic", learning_rate_init=rate, **options)


def load(path: str) -> tuple[Floats, Floats]:
    frame = pd.read_csv(path).sample(frac=1, random_state=0)
    x = pd.get_dummies(frame.drop(columns="class"), drop_first=True).to_numpy(np.float32)
    return (x - x.mean(axis=0)) / x.std(axis=0), frame["class"].factorize()[0]


def validation_error(x: Floats, y: Floats, used: list[bool], hidden: int, rate: float) -> float:
    x, third = x[:, used] if any(used) else x, len(x) // 3
    models = (mlp(hidden, rate, EPOCHS).fit(x[:third], y[:third]) for _ in range(RESTARTS))
    return float(min(1 - model.score(x[third : 2 * third], y[third : 2 * third]) for model in models))


def with_optuna(x: Floats, y: Floats, seconds: float, widths: tuple[int, int], folder: str) -> int:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    def objective(trial: optuna.Trial) -> float:
        used = [trial.suggest_categorical(f"column {k}", [True, False]) for k in range(x.shape[1])]
        hidden, rate = (
            trial.suggest_int("hidden", *widths, log=True),
            trial.suggest_float("rate", *RATES, log=True),
        )
        return validation_error(x, y, used, hidden, rate)

    def study() -> optuna.Study:
        storage = JournalStorage(JournalFileBackend(f"{folder}/study.log"))
        return optuna.create_study(study_name="search", storage=storage, load_if_exists=True)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study()
    context = multiprocessing.get_context("fork")
    processes = [
        context.Process(target=lambda: study().optimize(objective, timeout=seconds)) for _ in range(2)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return len(study().trials)


def with_tune(x: Floats, y: Floats, seconds: float, widths: tuple[int, int], folder: str) -> int:
    # These switches, and that file in HOME, keep a stock Ray from contacting anything outside the machine.
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=folder,
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    )
    import ray
    from ray import tune

    def objective(choice: dict[str, Any], x: Floats, y: Floats) -> dict[str, float]:
        return {"error": validation_error(x, y, **choice)}

    space = {
        "used": [tune.choice([True, False]) for _ in range(x.shape[1])],
        "hidden": tune.lograndint(widths[0], widths[1] + 1),
        "rate": tune.loguniform(*RATES),
    }
    with ray.init(address="local", num_cpus=2, include_dashboard=False):
        settings = tune.TuneConfig(
            num_samples=-1, time_budget_s=seconds, reuse_actors=True, max_concurrent_trials=2
        )
        storage = tune.RunConfig(storage_path=folder, verbose=0)
        tuner = tune.Tuner(
            tune.with_parameters(objective, x=x, y=y),
            param_space=space,
            tune_config=settings,
            run_config=storage,
        )
        return sum("error" in (result.metrics or {}) for result in tuner.fit())


if __name__ == "__main__":
    peer, path, seconds, size = sys.argv[1:]
    search = {"optuna": with_optuna, "tune": with_tune}[peer]
    with tempfile.TemporaryDirectory() as folder:
        print(RESTARTS * search(*load(path), float(seconds), WIDTHS[size], folder))
