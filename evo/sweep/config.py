"""A sweep's settings, and the runs that they stand for."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product, starmap
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from evo.config.documents import Document, explain, merged, read_document
from evo.config.settings import (
    ExecutionSettings,
    RunConfig,
    find_preset,
    layered,
    locate_source,
    read_section,
)
from evo.storage.formats import FORMAT, check_format
from evo.storage.migrations.configs import upgrade_config
from evo.storage.migrations.sweeps import began_in, upgrade_sweep
from evo.sweep.methods import estimator_run, read_methods
from evo_core.errors import UserError
from evo_core.families.registry import UnknownFamilyError, find_family
from evo_core.tabular.metrics import MEASURES
from evo_core.types import Record

MOST_CELLS = 100_000


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w([\w +.()-]{0,62}[\w+)])?", name):
        raise ValueError("it names a folder, so use up to 64 letters, digits, spaces and + - _ . ( )")
    return name


def _as_json(given: object) -> object:
    """Python's callers have paths and tuples, which a stored config has not."""
    try:
        return to_jsonable_python(given)
    except PydanticSerializationError:
        raise ValueError("a sweep is stored, so it takes plain values, and tables as files") from None


Name = Annotated[str, AfterValidator(_folder_name)]
Section = Annotated[dict[str, JsonValue], BeforeValidator(_as_json)]
Rates = Annotated[
    tuple[Annotated[float, Field(ge=0, lt=1)], ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    AfterValidator(lambda rates: tuple(dict.fromkeys(rates))),
]


@dataclass(frozen=True)
class Cell:
    """One run of a sweep."""

    dataset: str
    missing: float
    method: str
    repetition: int
    config: RunConfig

    @property
    def name(self) -> str:
        """Its folder under `cells/`."""
        return cell_name(self.dataset, self.missing, self.method, self.repetition)


def cell_name(dataset: str, missing: float, method: str, repetition: int) -> str:
    """Return the folder of the cell with this `dataset`, `missing` rate, `method` and `repetition`."""
    return f"{dataset}/{missing:g}/{method}/{repetition}"


class SweepConfig(Record):
    """A comparison of methods over data sets, missing rates and repetitions."""

    format: int = Field(
        default=FORMAT, description="The version of the layout. An older one's runs have its defaults."
    )
    datasets: dict[Name, Section] = Field(min_length=1, description="By name, each a run's section `data`.")
    missing: Rates = Field(default=(0.0,), min_length=1, description="The shares of cells to blank.")
    methods: Annotated[dict[Name, Section], BeforeValidator(read_methods)] = Field(
        default={"evolution": {}},
        min_length=1,
        description="By name, each one's changes to `base`, or a scikit-learn `estimator` with any `params` "
        "and `space`. A built-in method needs only its name.",
    )
    repetitions: int = Field(default=1, ge=1, description="Runs of each combination, with other seeds.")
    seed: int = Field(default=0, ge=0, description="Repetition r has the seed `seed + r`.")
    base: Section = Field(default_factory=dict, description="A run's config, which each method overrides.")
    measure: str | None = Field(
        default=None,
        description="What the summary compares; by default the base's `model.metric`, or else each run's "
        "first test measure.",
    )
    execution: ExecutionSettings = Field(default=ExecutionSettings(), description="Where the work is done.")

    @property
    def compared(self) -> str | None:
        """The measure that the summary leads with, if the config chooses one."""
        model = self.base.get("model")
        name = self.measure or (model.get("metric") if isinstance(model, dict) else None)
        return None if name is None else str(name).lower() if str(name).lower() in MEASURES else str(name)

    @classmethod
    def parse(cls, document: Document) -> Self:
        """Return a sweep's settings, checked. No estimator is imported."""
        version = check_format(document.get("format", FORMAT), "The sweep's config")
        try:
            return cls.model_validate(document)._upgraded(version)
        except ValidationError as error:
            raise explain(error, cls) from None

    @classmethod
    def load(cls, path: Path, data: Path | None, overrides: Document) -> Self:
        """Return the sweep in a YAML file."""
        return cls.parse(merged(read_document(path), overrides)).located(path.parent, data)

    def continuing(self, stored: Self) -> Self:
        """Return this sweep as it applies to a folder that holds the `stored` one."""
        return self._upgraded(began_in(dict(stored)))

    def located(self, folder: Path, data: Path | None) -> Self:
        """Return this sweep with the paths of its data sets made absolute."""
        if data is not None and not data.is_dir():
            raise UserError(f"--data must be a folder, and {data} is none.")
        datasets = {}
        for name, section in self.datasets.items():
            settings: dict[str, Any] = dict(section)
            if not isinstance(local := settings.pop("local", None) or {}, dict):
                raise UserError(f"datasets.{name}.local must hold settings such as `source: FILE`.")
            settings = settings if data is None else merged(settings, local)
            if not isinstance(source := settings.get("source"), str):
                raise UserError(f"datasets.{name} needs a `source`.")
            datasets[name] = settings | {"source": locate_source(source, data or folder)}
        return self.model_copy(update={"datasets": datasets})

    def cells(self) -> list[Cell]:
        """Return the cells, repetition by repetition, so that an unfinished sweep compares everything."""
        sizes = (self.repetitions, len(self.datasets), len(self.missing), len(self.methods))
        if (count := math.prod(sizes)) > MOST_CELLS:
            raise UserError(f"The sweep has {count:,} cells; the limit is {MOST_CELLS:,}.")
        for where, section in {"base": self.base, **self.methods}.items():
            if own := {"seed", "execution"} & set(section):
                raise UserError(f"Set `{min(own)}` at the top of the sweep's config, not in {where}.")
        for data in (self.base.get("data"), *self.datasets.values()):
            if isinstance(data, dict) and "blank" in data:
                raise UserError("In a sweep, the shares of cells to blank go in `missing`, not in `blank`.")
        combinations = list(product(self.datasets, self.missing, self.methods))
        configs = [self._run_config(*combination) for combination in combinations]
        return [
            Cell(*combination, repetition, config.model_copy(update={"seed": self.seed + repetition}))
            for repetition in range(self.repetitions)
            for combination, config in zip(combinations, configs, strict=True)
        ]

    def cell_names(self) -> list[str]:
        """Return the cells' names. Unlike `cells`, this needs no family."""
        return list(starmap(cell_name, self.combinations()))

    def combinations(self) -> Iterable[tuple[str, float, str, int]]:
        """Return each cell's data set, missing rate, method and repetition."""
        return product(self.datasets, self.missing, self.methods, range(self.repetitions))

    def _upgraded(self, version: int) -> Self:
        return self.model_copy(update=upgrade_sweep(dict(self), version))

    def _run_config(self, dataset: str, missing: float, method: str) -> RunConfig:
        blanked = {"blank": missing} if missing else {}  # not every family has cells to blank
        data = {"data": self.datasets[dataset] | blanked, "execution": self.execution.portable()}
        base, own = self.base, self.methods[method]
        try:
            if "estimator" in own:
                base, own = estimator_run(own, self.base)
            return RunConfig(**layered(merged(base, {"split": self._shared_split(base | own)}, data), own))
        except UserError as error:
            kind = UnknownFamilyError if isinstance(error, UnknownFamilyError) else UserError
            raise kind(f"Method {method!r} on {dataset!r}: {error.cause}", *error.fixes) from None

    def _shared_split(self, run: Document) -> Document:
        """Presets hold out different shares, so the base's split is pinned for all that split alike."""
        base, own = (find_preset(upgrade_config(each)) for each in (self.base, run))
        if own.split is not base.split:
            return {}
        return read_section(base.split, merged({"split": {}}, base.config, self.base), "split").model_dump()


def maximised(cells: Iterable[Cell]) -> set[str]:
    """Return the measures of the `cells` of which more is better."""
    families = {cell.config.family for cell in cells}
    return {measure for family in families for measure in find_family(family).maximised}
