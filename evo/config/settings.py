"""Everything that defines a run."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, JsonValue, SerializeAsAny, ValidationError

from evo.config.documents import Document, explain, merged, read_document
from evo.search.strategy import STRATEGIES
from evo.storage.formats import FORMAT, check_format
from evo_core.data.splits import SplitSettings
from evo_core.errors import UserError, suggest
from evo_core.families.interface import Preset, Task
from evo_core.families.registry import find_family
from evo_core.families.serving import full_name
from evo_core.io.settings import TableSettings, user_path
from evo_core.types import DataSettings, Record
from evo_workers import Resources

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
STOP_RULES = ("generations", "evaluations", "time_budget", "patience")
R = TypeVar("R", bound=Record)


def _in_seconds(given: object) -> object:
    if not isinstance(given, str) or not re.search("[a-df-z]|^d|d$", given := given.replace(" ", "").lower()):
        return given
    if not re.fullmatch(r"(\d+(\.\d+)?[smhd])+", given):
        raise ValueError("write a duration like 90s, 10m, 1h30m or 2d")
    return sum(float(count) * SECONDS[unit] for count, unit in re.findall(r"([\d.]+)([smhd])", given))


Duration = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_in_seconds)]
Backend = Literal["ray", "local"]


def _method(given: object) -> object:
    if isinstance(given, str) and given not in (*STRATEGIES, "genetic"):
        raise ValueError(f"there is no such method. {suggest(given, STRATEGIES)}")
    return "evolution" if given == "genetic" else given


def _exception_names(given: object) -> object:
    kinds = given if isinstance(given, list | tuple) else [given]
    names = [full_name(k) if isinstance(k, type) and issubclass(k, Exception) else k for k in kinds]
    if not all(isinstance(name, str) and re.fullmatch(r"[\w.<>]+", name) for name in names):
        raise ValueError("give subclasses of Exception, or their names, such as ValueError")
    return names


class SearchSettings(Record):
    """How genomes are chosen, and when to stop. A preset may have other defaults."""

    method: Annotated[str, BeforeValidator(_method)] = Field(
        default="evolution",
        description="The strategy: `evolution` (or `genetic`) is the genetic algorithm, `guided` lets a "
        "model of the past trials choose among many children, `random` samples, and `none` trains one "
        "plain genome.",
    )
    effort: float = Field(
        default=1.0,
        gt=0,
        le=10_000,
        description="Multiplies the work, which is counted and never timed. It sets the defaults of the "
        "other search settings; any that you give win.",
    )
    population: int = Field(default=30, ge=2, le=100_000, description="Genomes in a generation.")
    tournament: int = Field(default=3, ge=1, le=100, description="A parent is the best of so many drawn.")
    elites: int = Field(
        default=1, ge=0, description="The best genomes that pass on unchanged; at most half the population."
    )
    crossover: float = Field(default=0.7, ge=0, le=1, description="The chance that a child has two parents.")
    rungs: int = Field(
        default=1, ge=1, le=10, description="Budgets in a generation's race. With 1, nothing races."
    )
    reduction: float = Field(
        default=3.0,
        gt=1,
        le=100,
        description="From rung to rung, the budget grows by this factor and the field shrinks by it.",
    )
    lag: int = Field(
        default=0,
        ge=0,
        le=16,
        description="Further generations under way at once, each bred without the results of those just "
        "before it. It keeps more workers busy.",
    )
    generations: int | None = Field(
        default=50,
        ge=1,
        le=10_000_000,
        description="Stop at this generation. Unless you give it, there is no such limit beside a "
        "`time_budget` or `evaluations`.",
    )
    evaluations: int | None = Field(default=None, ge=1, description="Stop after so many trials, at any rung.")
    time_budget: Duration | None = Field(
        default=None,
        description="The time for each call of `run` or `resume`, final fit included: seconds, or `90s`, "
        "`10m`, `1h30m`.",
    )
    patience: int | None = Field(
        default=None, ge=1, description="Stop after so many generations without a new best."
    )
    catch: Annotated[tuple[str, ...], BeforeValidator(_exception_names)] = Field(
        default=(), description="Exceptions, by name, that fail a trial rather than stop the run."
    )

    @property
    def last_generation(self) -> int | None:
        """The generation past which the search cannot go, if there is one."""
        return 1 if self.method == "none" else self.generations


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
        description="The time that one trial, or one fold of it, may take on Ray before its worker counts "
        "as hung. A trial that runs over 5 times is recorded as failed, so a limit near an honest trial's "
        "time changes the answer. The local backend ignores it.",
    )
    keep_checkpoints: int = Field(default=3, ge=2, description="How many of the newest checkpoints to keep.")

    def portable(self) -> Self:
        """Return these settings without what belongs to today's cluster."""
        return self.model_copy(update={"workers": None, "address": None})

    def changed(self, backend: Backend | None, workers: int | None, address: str | None) -> Self:
        """Return these settings with any of three replaced."""
        given = {"backend": backend or (address and "ray"), "workers": workers, "address": address}
        try:
            return self.model_validate(self.model_dump() | {k: v for k, v in given.items() if v is not None})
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
        default=FORMAT, description="The version of the layout. A config that says 1 has that one's defaults."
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
        given = migrated(
            merged({name: {} for name in ("data", "split", "model", "search", "execution")}, given)
        )
        preset = find_preset(given)
        if preset.redirect and (name := preset.redirect(given)):
            preset = find_preset(given := given | {"preset": name})
        document = merged(preset.config, _search_defaults(preset, given), given)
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
            **overrides: Settings that win over the file's.
        """
        return cls(**merged(anchored(read_document(Path(path)), Path(path).parent), overrides))


def migrated(document: Document) -> Document:
    """Return a config in today's format that means what it did when it was written."""
    if check_format(document.get("format", FORMAT), "The config") == FORMAT:
        return document
    document = document | {"format": FORMAT}
    if (document.get("family", "causal"), document.get("preset", "default")) == ("causal", "default"):
        document["preset"] = "shallow"
    generations = default_generations(find_preset(document), 1.0)
    return merged(
        {"search": {"method": "evolution", "rungs": 1, "lag": 0, "generations": generations}}, document
    )


def _search_defaults(preset: Preset, given: Document) -> Document:
    search = read_section(SearchSettings, given, "search")
    defaults = _scaled(preset, search.effort)
    if search.time_budget or search.evaluations:
        return merged(defaults, {"search": {"generations": None}})
    return defaults


def _scaled(preset: Preset, effort: float) -> Document:
    if preset.scaled is not None:
        return dict(preset.scaled(effort))
    usual = SearchSettings(**preset.config.get("search", {}))
    if effort == 1 or usual.generations is None:
        return {}
    population = min(100_000, max(2, round(usual.population * effort**0.5)))
    generations = max(1, round(usual.generations * usual.population * effort / population))
    return {"search": {"population": population, "generations": generations}}


def default_generations(preset: Preset, effort: float) -> int | None:
    """Return the generations that a run has unless it is told otherwise."""
    return SearchSettings(
        **merged({"search": {}}, preset.config, _scaled(preset, effort))["search"]
    ).generations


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
    time_budget = None if config.search.generations else config.search.time_budget
    return Task(config.data, config.split, model, config.seed, config.search.effort, time_budget)


def amended(config: RunConfig, **sections: Any) -> RunConfig:
    """Return a config with some settings changed. What its effort has settled stays."""
    return RunConfig(**merged(config.model_dump(), sections))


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
