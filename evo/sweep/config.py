"""A sweep's settings, and the runs that they stand for."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product, starmap
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationError

from evo.config import ExecutionSettings, RunConfig, find_preset, locate_source, migrated, read_section
from evo.documents import Document, explain, merged, read_document
from evo.formats import FORMAT, check_format
from evo_core.errors import UserError, suggest
from evo_core.families.registry import UnknownFamilyError, find_family
from evo_core.types import Record

MOST_CELLS = 100_000
BUILT_IN_METHODS: dict[str, Document] = {
    "evolution": {},  # the preset's own strategy
    **{method: {"search": {"method": method}} for method in ("genetic", "guided", "random")},
}


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w([\w +.()-]{0,62}[\w+)])?", name):
        raise ValueError("it names a folder, so use up to 64 letters, digits, spaces and + - _ . ( )")
    return name


def _methods(given: object) -> object:
    """A built-in method's name needs no settings, and any that it has go on top."""
    methods = dict.fromkeys(map(str, given)) if isinstance(given, list) else given
    if not isinstance(methods, dict):
        return given
    for name, settings in methods.items():
        if settings is None and name not in BUILT_IN_METHODS:
            raise ValueError(
                f"{name!r} has no settings and is not built in. {suggest(name, BUILT_IN_METHODS)}"
            )
    return {
        name: merged(BUILT_IN_METHODS.get(name, {}), each or {}) if isinstance(each, dict | None) else each
        for name, each in methods.items()
    }


Name = Annotated[str, AfterValidator(_folder_name)]
Section = dict[str, JsonValue]
Rates = Annotated[
    tuple[Annotated[float, Field(ge=0, lt=1)], ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    AfterValidator(lambda rates: tuple(dict.fromkeys(rates))),
]


@dataclass(frozen=True)
class Cell:
    dataset: str
    missing: float
    method: str
    repetition: int
    config: RunConfig

    @property
    def name(self) -> str:
        return _cell_name(self.dataset, self.missing, self.method, self.repetition)


def _cell_name(dataset: str, missing: float, method: str, repetition: int) -> str:
    return f"{dataset}/{missing:g}/{method}/{repetition}"


class SweepConfig(Record):
    """A comparison of methods over data sets, missing rates and repetitions."""

    format: int = Field(
        default=FORMAT, description="The version of the layout. A sweep that says 1 has that one's defaults."
    )
    datasets: dict[Name, Section] = Field(min_length=1, description="By name, each a run's section `data`.")
    missing: Rates = Field(default=(0.0,), min_length=1, description="The shares of cells to blank.")
    methods: Annotated[dict[Name, Section], BeforeValidator(_methods)] = Field(
        default={"evolution": {}}, min_length=1, description="By name, each one's changes to `base`."
    )
    repetitions: int = Field(default=1, ge=1, description="Runs of each combination, with other seeds.")
    seed: int = Field(default=0, ge=0, description="Repetition r has the seed `seed + r`.")
    base: Section = Field(default_factory=dict, description="A run's config, which each method overrides.")
    measure: str | None = Field(
        default=None, description="What the summary compares; by default each run's first test measure."
    )
    execution: ExecutionSettings = Field(default=ExecutionSettings(), description="Where the work is done.")

    @classmethod
    def parse(cls, document: Document) -> Self:
        check_format(document.get("format", FORMAT), "The sweep's config")
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise explain(error, cls) from None

    @classmethod
    def load(cls, path: Path, data: Path | None, overrides: Document) -> Self:
        """With a `data` folder, each data set's `local` section applies and paths start in that folder."""
        if data is not None and not data.is_dir():
            raise UserError(f"--data must be a folder, and {data} is none.")
        config = cls.parse(merged(read_document(path), overrides))
        datasets = {}
        for name, section in config.datasets.items():
            settings: dict[str, Any] = dict(section)
            if not isinstance(local := settings.pop("local", None) or {}, dict):
                raise UserError(f"datasets.{name}.local must hold settings such as `source: FILE`.")
            settings = settings if data is None else merged(settings, local)
            if not isinstance(source := settings.get("source"), str):
                raise UserError(f"datasets.{name} needs a `source`.")
            datasets[name] = settings | {"source": locate_source(source, data or path.parent)}
        return config.model_copy(update={"datasets": datasets})

    def cells(self) -> list[Cell]:
        """Repetition by repetition, so that an unfinished sweep already compares everything."""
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
        return list(
            starmap(_cell_name, product(self.datasets, self.missing, self.methods, range(self.repetitions)))
        )

    def _run_config(self, dataset: str, missing: float, method: str) -> RunConfig:
        blanked = {"blank": missing} if missing else {}  # not every family has cells to blank
        data = {"data": self.datasets[dataset] | blanked, "execution": self.execution.portable()}
        try:
            split = {"split": self._shared_split(self.methods[method])}
            return RunConfig(**merged({"format": self.format}, self.base, split, data, self.methods[method]))
        except UserError as error:
            kind = UnknownFamilyError if isinstance(error, UnknownFamilyError) else UserError
            raise kind(f"Method {method!r} on {dataset!r}: {error.cause}", *error.fixes) from None

    def _shared_split(self, method: Section) -> Document:
        """Presets hold out different shares, so the base's split is pinned for all that split alike."""
        base, own = (
            find_preset(migrated({"format": self.format} | self.base | each)) for each in ({}, method)
        )
        if own.split is not base.split:
            return {}
        return read_section(base.split, merged({"split": {}}, base.config, self.base), "split").model_dump()


def maximised(cells: Iterable[Cell]) -> set[str]:
    """The measures of which more is better."""
    families = {cell.config.family for cell in cells}
    return {measure for family in families for measure in find_family(family).maximised}
