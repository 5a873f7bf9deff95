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
    from evo.config.settings import RunConfig
    from evo.estimators import CausalNetClassifier, CausalNetImputer, CausalNetRegressor, load_estimator
    from evo.model import Model, load_model
    from evo.running.ask_and_tell import Search
    from evo.running.findings import MinimizeResult
    from evo.running.inspection import load_trials
    from evo.running.minimize import minimize
    from evo.running.observer import Callback
    from evo.running.refit import refit
    from evo.running.resuming import resume
    from evo.running.start import run
    from evo.running.tracking import MLflowCallback
    from evo.search.result import RunResult
    from evo.search.strategy import Strategy, Turn
    from evo.search.trials import Candidate, Trial
    from evo.sweep.api import run_sweep
    from evo.sweep.status import status
    from evo_core.errors import DataWarning, UserError
    from evo_core.families.running_trial import RunningTrial
    from evo_core.space.kinds import Log
    from evo_workers import TrainerError

__all__ = [
    "Callback",
    "Candidate",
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
    "RunningTrial",
    "Search",
    "Strategy",
    "TrainerError",
    "Trial",
    "Turn",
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
    "evo.config.settings": ["RunConfig"],
    "evo.estimators": ["CausalNetClassifier", "CausalNetImputer", "CausalNetRegressor", "load_estimator"],
    "evo.running.inspection": ["load_trials"],
    "evo.sweep.status": ["status"],
    "evo.running.minimize": ["minimize"],
    "evo.running.ask_and_tell": ["Search"],
    "evo.running.findings": ["MinimizeResult"],
    "evo.search.strategy": ["Strategy", "Turn"],
    "evo_core.families.running_trial": ["RunningTrial"],
    "evo.model": ["Model", "load_model"],
    "evo.running.observer": ["Callback"],
    "evo.running.tracking": ["MLflowCallback"],
    "evo.running.refit": ["refit"],
    "evo.search.result": ["RunResult"],
    "evo.running.start": ["run"],
    "evo.running.resuming": ["resume"],
    "evo.search.trials": ["Candidate", "Trial"],
    "evo.sweep.api": ["run_sweep"],
    "evo_core.errors": ["DataWarning", "UserError"],
    "evo_core.space.kinds": ["Log"],
    "evo_workers": ["TrainerError"],
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'evo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
