"""Everything that defines a run."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, JsonValue, SerializeAsAny, ValidationError, ValidationInfo, field_validator

from evo.config.documents import Document, explain, merged, read_document
from evo.search.settings import STOP_RULES, Duration, applicable, spelt_out
from evo.search.settings import SearchSettings as SearchSettings
from evo.storage.formats import FORMAT
from evo.storage.migrations.configs import upgrade_config
from evo_core.data.splits import SplitSettings
from evo_core.errors import UserError, suggest
from evo_core.families.interface import Preset, Task
from evo_core.families.registry import find_family
from evo_core.io.settings import TableSettings, user_path
from evo_core.types import DataSettings, Record
from evo_workers import Resources

R = TypeVar("R", bound=Record)


Backend = Literal["ray", "local"]


class ExecutionSettings(Record):
    """Where the work is done. It changes the answer only as `genome_timeout` and `resources` say."""

    backend: Backend = Field(default="ray", description="Train on Ray's actors, or in this process.")
    workers: int | None = Field(default=None, ge=1, description="The most actors; by default one per CPU.")
    address: str | None = Field(
        default=None, description="A Ray cluster to join; by default a private Ray starts on this machine."
    )
    resources: Resources = Field(
        default=Resources(),
        description="What each worker reserves from Ray. An objective of `minimize` gets a BLAS thread for "
        "each CPU, which can change its last bits.",
    )
    genome_timeout: Duration | None = Field(
        default=None,
        description="The time that one trial, or one fold of it, may take before its worker counts "
        "as hung. A trial is recorded as failed if it runs over 5 times on Ray, or once on the local "
        "backend, which then works in a process of its own. So a limit near an honest trial's "
        "time changes the answer.",
    )
    keep_checkpoints: int = Field(default=3, ge=2, description="How many of the newest checkpoints to keep.")

    @field_validator("workers")
    @classmethod
    def _need_ray(cls, workers: int | None, info: ValidationInfo) -> int | None:
        if (workers or 1) > 1 and info.data.get("backend") == "local":
            raise ValueError("the local backend is one process. Use the backend ray")
        return workers

    def portable(self) -> Self:
        """Return these settings without what belongs to today's cluster."""
        return self.model_copy(update={"workers": None, "address": None})

    def changed(self, backend: Backend | None, workers: int | None, address: str | None) -> Self:
        """Return these settings with any of three replaced."""
        given = {"backend": backend or (address and "ray"), "workers": workers, "address": address}
        try:
            kept = self.portable() if backend == "local" else self
            return self.model_validate(kept.model_dump() | {k: v for k, v in given.items() if v is not None})
        except ValidationError as error:
            raise explain(error, type(self)) from None


class RunConfig(Record):
    """A run's settings, with the preset's filled in.

    Args:
        **given: The settings. A section is given as a dictionary.

    Example:
        >>> config = RunConfig(data={"source": "sklearn:iris"}, preset="paper", search={"generations": 10})
        >>> config.search.population, config.search.generations
        (30, 10)
    """

    format: int = Field(
        default=FORMAT, description="The version of the layout. An older config keeps its meaning."
    )
    family: str = Field(default="causal", description="The kind of model.")
    preset: str = Field(default="default", description="One of the family's sets of defaults.")
    seed: int = Field(default=0, ge=0, description="The same seed gives the same answer.")
    # The preset says which class each of these two is.
    data: SerializeAsAny[DataSettings] = Field(default=TableSettings(), description="What to read, and how.")
    split: SerializeAsAny[Record] = Field(default=SplitSettings(), description="Which rows are held out.")
    model: dict[str, JsonValue] = Field(default_factory=dict, description="The family's own settings.")
    search: SearchSettings = Field(
        default=SearchSettings(), description="The strategy and the stopping rules."
    )
    execution: ExecutionSettings = Field(default=ExecutionSettings(), description="Where the work is done.")

    def __init__(self, /, **given: Any) -> None:
        given = upgrade_config(
            merged({name: {} for name in ("data", "split", "model", "search", "execution")}, given)
        )
        preset = find_preset(given)
        if not isinstance(given["search"], Mapping):
            raise UserError(f"search cannot be {given['search']!r:.200}: it holds settings.")
        given["search"] = spelt_out(given["search"])
        document = merged(_defaults(preset, given), given)
        for section, record in (("data", preset.data), ("split", preset.split), ("model", preset.settings)):
            document[section] = read_section(record, document, section)
        document["model"] = document["model"].model_dump(mode="json")
        try:
            super().__init__(**document)
        except ValidationError as error:
            raise explain(error, type(self)) from None
        if not any(getattr(self.search, rule) for rule in STOP_RULES):
            raise UserError(f"The search would never stop. Set one of search.{', search.'.join(STOP_RULES)}.")

    @classmethod
    def load(cls, path: str | os.PathLike[str], /, **overrides: Any) -> Self:
        """Return the config in a YAML file. A relative path of data in it starts at the file's folder.

        Args:
            path: The file.
            **overrides: Settings that win over the file's. Another method, number of rungs or backend also
                sets aside the file's settings that it has no use for.
        """
        document, overrides = anchored(read_document(Path(path)), Path(path).parent), merged(overrides)
        search, execution = (overrides.get(name) for name in ("search", "execution"))
        if isinstance(execution, Mapping) and execution.get("backend") == "local":
            document = merged(document, {"execution": {"workers": None, "address": None}})
        is_switched = isinstance(search, Mapping) and not {"method", "rungs"}.isdisjoint(search)
        return cls(**(layered if is_switched else merged)(document, overrides))


def _defaults(preset: Preset, given: Document) -> Document:
    """A preset's settings at the given effort, less those that the given strategy has no use for."""
    common = {key: given["search"][key] for key in ("effort", *STOP_RULES) if key in given["search"]}
    search = read_section(SearchSettings, {"search": common}, "search")
    defaults = merged({"search": {}}, preset.config, _scaled(preset, search.effort))
    if search.evaluations or (search.time_budget and "effort" not in common):
        defaults = merged(defaults, {"search": {"generations": None}})
    return defaults | {"search": applicable(defaults["search"], given["search"])}


def _scaled(preset: Preset, effort: float) -> Document:
    if preset.scaled is not None:
        return dict(preset.scaled(effort))
    usual = SearchSettings(**applicable(preset.config.get("search", {}), {}))
    if effort == 1 or usual.generations is None:
        return {}
    population = min(100_000, max(2, round(usual.population * effort**0.5)))
    # With one generation nothing is bred, and every method is random search.
    generations = max(
        min(2, usual.generations), round(usual.generations * usual.population * effort / population)
    )
    return {"search": {"population": population, "generations": generations}}


def default_generations(preset: Preset, effort: float) -> int | None:
    """Return the generations that a run has unless it is told otherwise."""
    defaults = _defaults(preset, {"search": {"effort": effort}})
    return read_section(SearchSettings, defaults, "search").generations


def find_preset(document: Document) -> Preset:
    """Return the preset that a config names."""
    presets = find_family(str(document.get("family", "causal"))).presets
    if (name := str(document.get("preset", "default"))) not in presets:
        raise UserError(f"There is no preset {name!r}. {suggest(name, presets)}")
    return presets[name]


def read_section(record: type[R], document: Document, section: str) -> R:
    """Return one section of a config, checked."""
    try:
        return record.model_validate(document[section])
    except ValidationError as error:
        raise explain(error, record, section) from None


def anchored(document: Document, folder: Path) -> Document:
    """Return a config whose paths of data are absolute."""
    for section, key in (("data", "source"), ("split", "test_source")):
        if isinstance(settings := document.get(section), dict) and isinstance(settings.get(key), str):
            document = merged(document, {section: {key: locate_source(settings[key], folder)}})
    return document


def locate_source(source: str, folder: Path) -> str:
    """Return a source's absolute path. A name such as `sklearn:iris`, or `-` for standard input, stays."""
    path = folder / user_path(source)
    is_name = source == "-" or (re.match(r"[a-z]{2,}:", source) and not path.exists())
    return source if is_name else str(path.absolute())


def task_of(config: RunConfig) -> Task[Any, Any]:
    """Return the part of a config that its family reads."""
    model = find_family(config.family).presets[config.preset].settings.model_validate(config.model)
    time_budget = (
        None if config.search.generations or config.search.evaluations else config.search.time_budget
    )
    return Task(config.data, config.split, model, config.seed, config.search.effort, time_budget)


def amended(config: RunConfig, **sections: Any) -> RunConfig:
    """Return a config with some settings changed. What its effort has settled stays."""
    return RunConfig(**layered(config.model_dump(), sections))


def layered(base: Document, changes: Document) -> Document:
    """Return two configs as one, less the `base`'s search settings that the `changes` leave without use."""
    whole, shared, own = (
        upgrade_config(merged(base, changes)),
        base.get("search"),
        changes.get("search") or {},
    )
    if not (isinstance(shared, Mapping) and isinstance(own, Mapping)):
        return merged(base, changes)
    method = shared.get("method") or find_preset(whole).config.get("search", {}).get("method", "evolution")
    deciding = {"method": method, "rungs": shared.get("rungs", 2)} | spelt_out(own)
    return merged(base | {"search": applicable(shared, deciding)}, changes)


def decisive_settings(config: RunConfig) -> dict[str, JsonValue]:
    """Return, by dotted key, the settings that decide a run's course: not where it runs, or when it stops."""
    ignored: dict[str, Any] = {"search": {*STOP_RULES, "catch"}, "data": {"source"}, "split": {"test_source"}}
    flat: dict[str, JsonValue] = {}
    for key, value in config.model_dump(
        mode="json", exclude=ignored | {"format": True, "execution": True}
    ).items():
        flat |= (
            {f"{key}.{inner}": v for inner, v in value.items()} if isinstance(value, dict) else {key: value}
        )
    return flat
