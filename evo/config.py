"""Everything that defines a run."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, SerializeAsAny, ValidationError

from evo.documents import Document, explain, merged, read_document
from evo.formats import FORMAT, check_format
from evo_core.data.paths import user_path
from evo_core.data.settings import TableSettings
from evo_core.data.splits import SplitSettings
from evo_core.errors import UserError, suggest
from evo_core.families.interface import Preset, Task
from evo_core.families.registry import find_family
from evo_core.types import DataSettings, Record

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
STOP_RULES = {"generations", "time_budget", "patience"}


def _in_seconds(given: object) -> object:
    if not isinstance(given, str) or not re.search("[a-df-z]|^d|d$", given := given.replace(" ", "").lower()):
        return given
    if not re.fullmatch(r"(\d+(\.\d+)?[smhd])+", given):
        raise ValueError("write a duration like 90s, 10m, 1h30m or 2d")
    return sum(float(count) * SECONDS[unit] for count, unit in re.findall(r"([\d.]+)([smhd])", given))


Duration = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_in_seconds)]
Backend = Literal["ray", "local"]


class SearchSettings(Record):
    method: Literal["evolution", "guided", "random", "none"] = "evolution"
    population: int = Field(default=30, ge=2, le=100_000)
    tournament: int = Field(default=3, ge=1, le=100)
    elites: int = Field(default=1, ge=0)  # at most half of the population is ever kept
    crossover: float = Field(default=0.7, ge=0, le=1)
    generations: int = Field(default=50, ge=1, le=10_000_000)
    time_budget: Duration | None = None  # for each call of run or resume
    patience: int | None = Field(default=None, ge=1)  # generations without a new best


class ExecutionSettings(Record):
    """Where the work is done. None of this changes the answer."""

    backend: Backend = "ray"
    workers: int | None = Field(default=None, ge=1)
    address: str | None = None
    genome_timeout: Duration | None = None
    keep_checkpoints: int = Field(default=3, ge=2)

    def portable(self) -> Self:
        """Without what belongs to today's cluster."""
        return self.model_copy(update={"workers": None, "address": None})

    def changed(self, backend: Backend | None, workers: int | None, address: str | None) -> Self:
        given = {"backend": backend or (address and "ray"), "workers": workers, "address": address}
        try:
            return self.model_validate(self.model_dump() | {k: v for k, v in given.items() if v is not None})
        except ValidationError as error:
            raise explain(error, type(self)) from None


class RunConfig(Record):
    """A run's settings, with the preset's filled in. Sections are given as dictionaries.

    RunConfig(data={"source": "pima.csv", "target": "class"}, preset="paper", search={"generations": 10})
    """

    format: int = FORMAT
    family: str = "causal"
    preset: str = "default"
    seed: int = Field(default=0, ge=0)
    data: SerializeAsAny[DataSettings] = TableSettings()  # the preset says which class each of these two is
    split: SerializeAsAny[Record] = SplitSettings()
    model: dict[str, JsonValue] = Field(default_factory=dict)  # the family's own settings
    search: SearchSettings = SearchSettings()
    execution: ExecutionSettings = ExecutionSettings()

    def __init__(self, /, **given: Any) -> None:
        check_format(given.get("format", FORMAT), "The config")
        preset = find_preset(given)
        document = merged(
            {section: {} for section in ("data", "split", "model", "search", "execution")},
            preset.config,
            given,
        )
        for section, record in (("data", preset.data), ("split", preset.split), ("model", preset.settings)):
            document[section] = read_section(record, document, section)
        document["model"] = document["model"].model_dump(mode="json")
        try:
            super().__init__(**document)
        except ValidationError as error:
            raise explain(error, type(self)) from None

    @classmethod
    def load(cls, path: str | os.PathLike[str], /, **overrides: Any) -> Self:
        """From a YAML file. A relative `data.source` in it starts at the file's folder."""
        return cls(**merged(anchored(read_document(Path(path)), Path(path).parent), overrides))


def find_preset(document: Document) -> Preset:
    presets = find_family(str(document.get("family", "causal"))).presets
    if (name := str(document.get("preset", "default"))) not in presets:
        raise UserError(f"There is no preset {name!r}. {suggest(name, presets)}")
    return presets[name]


def read_section(record: type[Record], document: Document, section: str) -> Record:
    try:
        return record.model_validate(document[section])
    except ValidationError as error:
        raise explain(error, record, section) from None


def anchored(document: Document, folder: Path) -> Document:
    data = document.get("data")
    if not isinstance(data, dict) or not isinstance(data.get("source"), str):
        return document
    return merged(document, {"data": {"source": locate_source(data["source"], folder)}})


def locate_source(source: str, folder: Path) -> str:
    """A path becomes absolute, and a name such as `sklearn:iris` stays as it is."""
    path = folder / user_path(source)
    return source if re.match(r"[a-z]{2,}:", source) and not path.exists() else str(path.absolute())


def task_of(config: RunConfig) -> Task[Any, Any]:
    settings = find_family(config.family).presets[config.preset].settings
    return Task(config.data, config.split, settings.model_validate(config.model), config.seed)


def amended(config: RunConfig, **sections: Any) -> RunConfig:
    return RunConfig(**merged(config.model_dump(), sections))


def decisive_settings(config: RunConfig) -> dict[str, JsonValue]:
    """By dotted key, the settings that decide the course of a run: not where it runs, or when it stops."""
    ignored: dict[str, Any] = {"format": True, "execution": True, "search": STOP_RULES, "data": {"source"}}
    flat: dict[str, JsonValue] = {}
    for key, value in config.model_dump(mode="json", exclude=ignored).items():
        flat |= (
            {f"{key}.{inner}": v for inner, v in value.items()} if isinstance(value, dict) else {key: value}
        )
    return flat
