"""Evolve models, or minimise any function of a pydantic model, in process or on a Ray cluster.

import evo

config = evo.RunConfig(data={"source": "sklearn:breast_cancer"})
print(evo.run(config, "runs/cancer").test)
predictions = evo.load_model("runs/cancer").predict("patients.csv")

The names below and those in `evo.family` are the whole public interface. Each is imported on first use, to
keep the command quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evo.config import RunConfig
    from evo.estimators import CausalNetClassifier, CausalNetImputer, CausalNetRegressor, load_estimator
    from evo.inspection import load_trials, status
    from evo.minimizing import MinimizeResult, minimize
    from evo.model import Model, load_model
    from evo.observer import Callback, MLflowCallback
    from evo.refitting import refit
    from evo.result import RunResult
    from evo.running import resume, run
    from evo.search.trials import Trial
    from evo.sweep.api import run_sweep
    from evo_core.errors import DataWarning, UserError
    from evo_core.genes.kinds import Log
    from evo_workers import TrainerError

__all__ = [
    "Callback",
    "CausalNetClassifier",
    "CausalNetImputer",
    "CausalNetRegressor",
    "DataWarning",
    "Log",
    "MLflowCallback",
    "MinimizeResult",
    "Model",
    "RunConfig",
    "RunResult",
    "TrainerError",
    "Trial",
    "UserError",
    "load_estimator",
    "load_model",
    "load_trials",
    "minimize",
    "refit",
    "resume",
    "run",
    "run_sweep",
    "status",
]

_HOMES = {
    "evo.config": ["RunConfig"],
    "evo.estimators": ["CausalNetClassifier", "CausalNetImputer", "CausalNetRegressor", "load_estimator"],
    "evo.inspection": ["load_trials", "status"],
    "evo.minimizing": ["MinimizeResult", "minimize"],
    "evo.model": ["Model", "load_model"],
    "evo.observer": ["Callback", "MLflowCallback"],
    "evo.refitting": ["refit"],
    "evo.result": ["RunResult"],
    "evo.running": ["resume", "run"],
    "evo.search.trials": ["Trial"],
    "evo.sweep.api": ["run_sweep"],
    "evo_core.errors": ["DataWarning", "UserError"],
    "evo_core.genes.kinds": ["Log"],
    "evo_workers": ["TrainerError"],
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'evo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
