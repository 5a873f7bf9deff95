"""What it takes to evolve a model of your own. `examples/own_family.py` is a whole one."""

from core.bundle import Bundle
from core.family import Family, Model, Prepared, Preset, Task
from core.genes import Pick, Scale
from core.registry import register
from core.space import GeneSpace
from core.types import DataSettings, Record

__all__ = [
    "Bundle",
    "DataSettings",
    "Family",
    "GeneSpace",
    "Model",
    "Pick",
    "Prepared",
    "Preset",
    "Record",
    "Scale",
    "Task",
    "register",
]
