"""The shipped carving configs against scikit-learn's MLP, tuned for the same CPU time of one thread.

python -m benchmarks.carving --data FOLDER [--only digits silhouettes mnist] [--generations N]
"""

import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline

from benchmarks.carving_images import DATA_HELP, FILES
from benchmarks.common import find, parser, publish
from evo import RunConfig
from evo.running.start import prepare, run_in_memory
from evo.sweep.summary import Section
from evo_core.families.carving.family import CarvingFamily
from evo_core.tabular.dataset import Dataset
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices

CONFIGS = Path(__file__).parent.parent / "configs"
NAMES = ("digits", *FILES)


@dataclass(frozen=True)
class Contest:
    """Both sides get the same rows to learn from, to validate on and to be tested on."""

    dataset: Dataset[Any]
    x_test: Floats
    y_test: Indices

    def error(self, scores: Floats) -> float:
        return float(np.mean(scores.argmax(axis=1) != self.y_test))


def contest_of(config: RunConfig) -> Contest:
    prepared = prepare(config)
    dataset, test = CarvingFamily().dataset(prepared.search), prepared.test.arrays["values"].astype(float)
    x_test = dataset.encoded.encoder.encode(test)[:, : dataset.encoded.targets.start]
    return Contest(dataset, x_test, test[:, -1].astype(np.intp))


def mlp(trial: optuna.trial.BaseTrial) -> Pipeline:
    """Like ours, it may work on principal components."""
    components = trial.suggest_categorical("components", [0, 32, 64])
    layers = (trial.suggest_int("width", 64, 1024, log=True),) * trial.suggest_int("depth", 1, 2)
    network = MLPClassifier(
        hidden_layer_sizes=layers,
        alpha=trial.suggest_float("l2", 1e-4, 3, log=True),
        learning_rate_init=trial.suggest_float("rate", 3e-4, 2e-2, log=True),
        max_iter=trial.suggest_int("epochs", 10, 100, log=True),
        batch_size=128,
        random_state=0,
    )
    return make_pipeline(PCA(components, random_state=0) if components else None, network)


def tuned_mlp(contest: Contest, seconds: float) -> tuple[float, float, float, str]:
    """Its test error, its time in all and for its last fit, and its choice."""
    dataset, began = contest.dataset, time.process_time()
    x, y, [fold] = dataset.rows[:, : dataset.encoded.targets.start], dataset.answers, dataset.folds(1)

    def validate(trial: optuna.Trial) -> float:
        predicted = mlp(trial).fit(x[fold.train], y[fold.train]).predict(x[fold.validation])
        return float(np.mean(predicted != y[fold.validation]))

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    for components in (32, 0):
        usual = {"width": 256, "depth": 1, "l2": 0.1, "rate": 3e-3, "epochs": 40}
        study.enqueue_trial(usual | {"components": components})
    while time.process_time() < began + seconds:
        study.optimize(validate, n_trials=1)
    tuned = time.process_time()
    model = mlp(study.best_trial).fit(x, y)
    ended, choice = time.process_time(), ", ".join(f"{k} {v:.4g}" for k, v in study.best_params.items())
    error = contest.error(model.predict_proba(contest.x_test))
    return error, ended - began, ended - tuned, f"{choice} (of {len(study.trials)} trials)"


def compare(config: RunConfig) -> dict[str, str]:
    contest, began = contest_of(config), time.process_time()
    _, result, _ = run_in_memory(config, None)
    seconds, best_network = time.process_time() - began, result.details["best_network"]
    assert isinstance(best_network, dict)
    error, in_all, last_fit, choice = tuned_mlp(contest, seconds)
    return {
        "evo's test error": f"{result.test['error']:.2%}",
        "evo's log loss": f"{result.test['log_loss']:.4f}",
        "its best network's error": f"{best_network['error']:.2%}",
        "that network": str(result.best.description["architecture"]),
        "evo's CPU seconds": f"{seconds:.0f}",
        "the MLP's test error": f"{error:.2%}",
        "that MLP": choice,
        "its CPU seconds in all, and for its last fit": f"{in_all:.0f}, {last_fit:.2f}",
    }


def main() -> None:
    options = parser(__doc__, DATA_HELP)
    options.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    options.add_argument("--generations", type=int, help="in place of the configs' own")
    given = options.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for name in given.only:
        changes: dict[str, Any] = {"execution": {"backend": "local"}}
        if name in FILES:
            changes["data"] = {"source": find(given.data, FILES[name])}
        if given.generations:
            changes["search"] = {"generations": given.generations}
        with one_blas_thread():
            figures = compare(RunConfig.load(CONFIGS / f"{name}.yaml", **changes))
        publish([Section(name, ["", "figure"], list(figures.items()))])


if __name__ == "__main__":
    main()
