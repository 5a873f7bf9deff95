"""A family: all that the search, the workers and the run folder know of a model.

A built-in family is a folder here with a subclass of `Family`, and a line in `registry.py`. Its genomes are
a `Space`, and how it trains is in `training.py`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evo_core.bundle import Bundle
from evo_core.data.splits import SplitSettings
from evo_core.data.task import TableTask, Task
from evo_core.families.training import CrossValidation, Fitness, Selection, Trainer, Validated
from evo_core.io.settings import TableSettings
from evo_core.model import Model
from evo_core.space.interface import Axis, Genome, Space, Survey
from evo_core.types import DataSettings, Record

if TYPE_CHECKING:
    from pydantic import JsonValue

    from evo_core.plots import Topic

__all__ = [
    "Axis",
    "CrossValidation",
    "Family",
    "Findings",
    "Fitness",
    "Genome",
    "Model",
    "Prepared",
    "Preset",
    "Selection",
    "Space",
    "Survey",
    "TableTask",
    "Task",
    "Trainer",
    "Validated",
]


@dataclass(frozen=True)
class Preset:
    """What a config may hold for a family, and its defaults.

    Args:
        settings: The class of the section `model`.
        config: Defaults for any section, such as `{"search": {"population": 12}}`.
        data: The class of the section `data`.
        split: The class of the section `split`.
        scaled: Given the effort, returns further defaults in the shape of `config`. Without it, the
            population and the generations grow so that their product is in proportion to the effort.
    """

    settings: type[Record] = Record
    config: Mapping[str, Any] = field(default_factory=dict)
    data: type[DataSettings] = TableSettings
    split: type[Record] = SplitSettings
    scaled: Callable[[float], Mapping[str, Any]] | None = None


@dataclass(frozen=True)
class Prepared:
    """A run's data, read and split.

    Args:
        search: What goes to the workers.
        test: What stays with the driver, and is opened once, at the end.
        columns: For the user: each column's name, and how it was read.
        notes: For the user: whatever else they should know of the data.
    """

    search: Bundle
    test: Bundle
    columns: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Findings:
    """What a run has found so far, for its report.

    Args:
        search: The search's data.
        best: The best genome; None until one has a finite fitness.
        traits: Each survey's traits, by generation.
        model: The final model, once the run is finished.
        test: The test data, which comes with the model.
    """

    search: Bundle
    best: Any
    traits: Mapping[int, Mapping[str, Sequence[int]]]
    model: Any = None
    test: Bundle | None = None


class Family(ABC):
    """A kind of model that can be evolved. Subclass it, and `register` the subclass.

    It needs `prepare`, `space`, `load`, and `trainer` or `cross_validation`. The rest has defaults.
    """

    presets: Mapping[str, Preset] = {"default": Preset()}  # one of them is called `default`
    maximised: Collection[str] = ()  # its own test measures of which more is better; the usual are known

    @abstractmethod
    def prepare(self, task: Task[Any, Any], given: object = None) -> Prepared:
        """Return the data, read and split.

        Args:
            task: The settings.
            given: What a Python caller has passed in the place of `task.data.source`.
        """

    def source_files(self, data: Any) -> Sequence[Path]:
        """Return the files that `prepare` reads, so that a change to them is noticed.

        Args:
            data: The config's section `data`.
        """
        return [Path(data.source)]

    @abstractmethod
    def space(self, search: Bundle) -> Space[Any]:
        """Return the genomes to search.

        Args:
            search: The search's data, from `prepare`.
        """

    def trainer(self, search: Bundle) -> Trainer[Any]:
        """Return what scores and fits genomes on a worker.

        Args:
            search: The search's data.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method `trainer`.")

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> Model:
        """Return the final model.

        Args:
            search: The search's data.
            fitted: What the trainer's `fit` gave for the finalists, best first.
        """
        return self.load(fitted[0])

    def cross_validation(self, search: Bundle) -> CrossValidation[Any] | None:
        """Return what takes the place of `trainer` and `assemble`, or None to use those.

        Args:
            search: The search's data.
        """
        return None

    @abstractmethod
    def load(self, model: Bundle) -> Model:
        """Return a stored model.

        Args:
            model: What its `to_bundle` gave.
        """

    def assess(self, model: Any, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        """Return sections of `result.json`: at least `test` and `baseline`, each a dictionary of measures.

        Args:
            model: The final model.
            search: The search's data.
            test: The test data.
        """
        return {"test": {}, "baseline": {}}

    def plots(self, findings: Findings) -> Sequence[Topic]:
        """Return the family's own sections of a report.

        Args:
            findings: What the run has found so far.
        """
        return ()
