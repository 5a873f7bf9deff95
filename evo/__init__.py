"""Evolve small models on a Ray cluster.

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
    from evo.estimators import CausalNetClassifier, CausalNetRegressor
    from evo.inspection import status
    from evo.model import Model, load_model
    from evo.result import RunResult
    from evo.running import resume, run
    from evo_core.errors import DataWarning, UserError

__all__ = [
    "CausalNetClassifier",
    "CausalNetRegressor",
    "DataWarning",
    "Model",
    "RunConfig",
    "RunResult",
    "UserError",
    "load_model",
    "resume",
    "run",
    "status",
]

_HOMES = {
    "CausalNetClassifier": "evo.estimators",
    "CausalNetRegressor": "evo.estimators",
    "DataWarning": "evo_core.errors",
    "Model": "evo.model",
    "RunConfig": "evo.config",
    "RunResult": "evo.result",
    "UserError": "evo_core.errors",
    "load_model": "evo.model",
    "resume": "evo.running",
    "run": "evo.running",
    "status": "evo.inspection",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'evo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
