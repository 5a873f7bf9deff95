"""What it takes to evolve a model of your own. See `examples/own_learner.py` and `own_family.py`."""

from evo_core import plots
from evo_core.bundle import Bundle
from evo_core.families.interface import Family, Findings, Model, Prepared, Preset, Task
from evo_core.families.registry import register
from evo_core.families.table import Rows, TableFamily
from evo_core.learners.interface import Course, Learner, Predictor
from evo_core.learners.registry import register_learner
from evo_core.learners.rows import TrainingSet
from evo_core.space.kinds import Pick, Scale
from evo_core.space.model_space import ModelSpace
from evo_core.space.space import GeneSpace
from evo_core.types import DataSettings, Record

__all__ = [
    "Bundle",
    "Course",
    "DataSettings",
    "Family",
    "Findings",
    "GeneSpace",
    "Learner",
    "Model",
    "ModelSpace",
    "Pick",
    "Predictor",
    "Prepared",
    "Preset",
    "Record",
    "Rows",
    "Scale",
    "TableFamily",
    "Task",
    "TrainingSet",
    "plots",
    "register",
    "register_learner",
]
