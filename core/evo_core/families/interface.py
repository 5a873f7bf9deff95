"""The seam between the search and the models: all that the GA, the pool and the run folder know of one.

A family is a folder here with a subclass of `Family`, and a line in `registry.py`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar

from evo_core.bundle import Bundle
from evo_core.data.settings import ReadOptions, TableSettings
from evo_core.data.splits import SplitSettings
from evo_core.errors import UserError
from evo_core.types import DataSettings, Record

if TYPE_CHECKING:
    import pandas as pd
    from numpy.random import Generator
    from numpy.typing import NDArray
    from pydantic import JsonValue

    from evo_core.plots import Topic

Fitness = float  # lower is better; infinity is the worst
Genome = TypeVar("Genome", bound=Record)
Scored = TypeVar("Scored", bound=Record, contravariant=True)
Data = TypeVar("Data", bound=DataSettings, covariant=True)
Split = TypeVar("Split", bound=Record, covariant=True)


@dataclass(frozen=True)
class Preset:
    """What the sections `model`, `data` and `split` of a config may hold, and defaults for any section."""

    settings: type[Record] = Record
    config: Mapping[str, Any] = field(default_factory=dict)
    data: type[DataSettings] = TableSettings
    split: type[Record] = SplitSettings


@dataclass(frozen=True)
class Task(Generic[Data, Split]):
    """The part of a config that a family reads."""

    data: Data
    split: Split
    model: Record
    seed: int


TableTask = Task[TableSettings, SplitSettings]


@dataclass(frozen=True)
class Prepared:
    search: Bundle  # goes to the workers
    test: Bundle  # stays with the driver, and is opened once, at the end
    columns: Sequence[tuple[str, str]] = ()  # for the user: how each column was understood
    notes: Sequence[str] = ()


class Survey(Record):
    """A generation at a glance."""

    diversity: float  # the chance that two genomes differ at a gene, averaged over genes
    traits: dict[str, list[int]]  # counts of whatever the family wants to follow


@dataclass(frozen=True)
class Findings:
    """What a run has found so far, for its report."""

    search: Bundle
    best: Any  # the best genome; None until one has a finite fitness
    traits: Mapping[int, Mapping[str, Sequence[int]]]  # each survey's, by generation
    model: Any = None  # it comes with the test rows, once the run is finished
    test: Bundle | None = None


class Space(Protocol[Genome]):
    """The genomes of one problem. Whatever a method returns is valid."""

    @property
    def genome(self) -> type[Genome]: ...

    @property
    def second_objective(self) -> str | None:
        """What `size` counts, if the search should minimise that too."""

    def plain(self) -> Genome:
        """The genome to train when there is no search."""

    def founders(self) -> Sequence[Genome]:
        """Genomes that every first generation includes."""

    def sample(self, rng: Generator) -> Genome: ...

    def cross(self, mother: Genome, father: Genome, rng: Generator) -> Genome: ...

    def mutate(self, genome: Genome, rng: Generator) -> Genome: ...

    def size(self, genome: Genome) -> int: ...

    def workload(self, genome: Genome) -> tuple[tuple[object, ...], float]:
        """A sortable key that is equal for genomes that train well together, and the expected work."""

    def shortlist(self, ranked: Sequence[Genome]) -> Sequence[int]:
        """Positions of the genomes, given best first, that the final model may need."""

    def survey(self, population: Sequence[Genome]) -> Survey: ...

    def describe(self, genome: Genome) -> dict[str, JsonValue]:
        """The genome in the user's terms, for `result.json`."""


class Trainer(Protocol[Scored]):
    """A result depends on the data and the genome alone: never on the batch, the worker or the time."""

    def score(self, genomes: Sequence[Scored]) -> Sequence[Fitness]: ...

    def fit(self, genomes: Sequence[Scored]) -> Sequence[Bundle | None]:
        """Train the finalists for keeps. None stands for one that diverged."""


class Model(ABC):
    """What a search leaves behind. Using it starts no Ray."""

    writes_files: ClassVar[bool] = False  # whether `evo predict --out` names a folder for `write_files`

    def read(self, given: str | NDArray[Any], options: ReadOptions) -> pd.DataFrame:
        """The table that a path or an array stands for: a row for each thing to predict."""
        import pandas as pd

        from evo_core.data.sources import read_source

        if isinstance(given, str):
            return read_source(given, options)
        return pd.DataFrame(given).add_prefix("x")  # as the estimators name an array's columns

    @abstractmethod
    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row per row of `table`."""

    def write_files(self, table: pd.DataFrame, folder: Path) -> pd.DataFrame:
        """Like `predict`, but also puts into `folder` what a table cannot hold."""
        return self.predict(table)

    def impute(self, table: pd.DataFrame) -> pd.DataFrame:
        raise UserError("This model cannot fill holes. That takes a run of the family `causal`.")

    def best(self) -> Self:
        """The best single member, if this is an ensemble."""
        return self

    @abstractmethod
    def to_bundle(self) -> Bundle: ...


class Family(ABC):
    presets: Mapping[str, Preset] = {"default": Preset()}  # one of them is called `default`
    maximised: Collection[str] = ()  # the test measures of which more is better

    @abstractmethod
    def prepare(self, task: Task[Any, Any], given: object = None) -> Prepared:
        """Read and split the data, or take what a Python caller has `given` in its place."""

    def source_files(self, data: Any) -> Sequence[Path]:
        """The files that `prepare` reads for this `data` section, so that a change to them is noticed."""
        return [Path(data.source)]

    @abstractmethod
    def space(self, search: Bundle) -> Space[Any]: ...

    @abstractmethod
    def trainer(self, search: Bundle) -> Trainer[Any]: ...

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> Model:
        """The final model from the fitted finalists, which come best first."""
        return self.load(fitted[0])

    @abstractmethod
    def assess(self, model: Any, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        """Sections of `result.json`: at least `test` and `baseline`, each with the family's measures."""

    @abstractmethod
    def load(self, model: Bundle) -> Model: ...

    def pictures(self, findings: Findings) -> Sequence[Topic]:
        """The family's own sections of a report."""
        return ()


def serve(family: Family, search: Bundle) -> Callable[[str, Sequence[str]], Sequence[object]]:
    """What a worker runs: the family's trainer, taking its genomes as JSON."""
    trainer, genome = family.trainer(search), family.space(search).genome

    def handle(operation: str, items: Sequence[str]) -> Sequence[object]:
        genomes = [genome.model_validate_json(item) for item in items]
        return trainer.score(genomes) if operation == "score" else trainer.fit(genomes)

    return handle
