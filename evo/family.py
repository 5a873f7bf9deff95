"""What it takes to evolve a model of your own. `examples/own_family.py` is a whole one."""

from evo_core import plots
from evo_core.bundle import Bundle
from evo_core.families.interface import Family, Findings, Model, Prepared, Preset, Task
from evo_core.families.registry import register
from evo_core.families.table import Rows, TableFamily
from evo_core.space.kinds import Pick, Scale
from evo_core.space.model_space import ModelSpace
from evo_core.space.space import GeneSpace
from evo_core.types import DataSettings, Record

__all__ = [
    "Bundle",
    "DataSettings",
    "Family",
    "Findings",
    "GeneSpace",
    "Model",
    "ModelSpace",
    "Pick",
    "Prepared",
    "Preset",
    "Record",
    "Rows",
    "Scale",
    "TableFamily",
    "Task",
    "plots",
    "register",
]
