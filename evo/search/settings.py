"""The section `search` of a config: how genomes are chosen, and when to stop."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from evo.search.strategies import OWN, STRATEGIES, name_of, strategy_class
from evo.search.strategy import Strategy
from evo_core.errors import UserError, suggest
from evo_core.families.serving import full_name
from evo_core.types import Record

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
STOP_RULES = ("generations", "evaluations", "time_budget", "patience")


def _in_seconds(given: object) -> object:
    if not isinstance(given, str) or not re.search("[a-df-z]|^d|d$", given := given.replace(" ", "").lower()):
        return given
    if not re.fullmatch(r"(\d+(\.\d+)?[smhd])+", given):
        raise ValueError("write a duration like 90s, 10m, 1h30m or 2d")
    return sum(float(count) * SECONDS[unit] for count, unit in re.findall(r"([\d.]+)([smhd])", given))


Duration = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_in_seconds)]


def _method(given: object) -> object:
    if isinstance(given, type) and issubclass(given, Strategy):
        raise ValueError(f"give an instance, as in {given.__name__}()")
    if isinstance(given, str) and given not in (*STRATEGIES, "genetic") and not given.startswith(OWN):
        raise ValueError(f"there is no such method. {suggest(given, STRATEGIES)}")
    return "evolution" if given == "genetic" else given


def _exception_names(given: object) -> object:
    kinds = given if isinstance(given, list | tuple) else [given]
    names = [full_name(k) if isinstance(k, type) and issubclass(k, Exception) else k for k in kinds]
    if not all(isinstance(name, str) and re.fullmatch(r"[\w.<>]+", name) for name in names):
        raise ValueError("give subclasses of Exception, or their names, such as ValueError")
    return names


class SearchSettings(Record):
    """How genomes are chosen, and when to stop. A preset may have other defaults.

    Beside these fields, it holds the strategy's own settings, such as `elites`.
    """

    model_config = ConfigDict(extra="allow")

    method: Annotated[str, BeforeValidator(_method)] = Field(
        default="evolution",
        description="The strategy: `evolution` (or `genetic`) is the genetic algorithm, `guided` lets a "
        "model of the past trials choose among many children, `pbt` is population-based training, "
        "`random` samples, and `none` trains one plain genome.",
    )
    effort: float = Field(
        default=1.0,
        gt=0,
        le=10_000,
        description="Multiplies the work, which is counted and never timed. It sets the defaults of the "
        "other search settings; any that you give win.",
    )
    population: int = Field(default=30, ge=2, le=100_000, description="Genomes in a generation.")
    rungs: int = Field(
        default=1, ge=1, le=1000, description="Budgets in a generation's race. With 1, nothing races."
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
    noisy: bool = Field(
        default=False,
        description="Spend a part of each generation on scoring the leaders again with other seeds.",
    )
    generations: int | None = Field(
        default=50,
        ge=1,
        le=10_000_000,
        description="Stop at this generation. Unless you give it, there is no such limit beside "
        "`evaluations`, or beside a `time_budget` without an `effort`.",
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

    @property
    def own(self) -> dict[str, Any]:
        """The strategy's own settings."""
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _fit_the_strategy(self) -> Self:
        strategy, usual = strategy_class(self.method), type(self).model_fields
        for name in self._unused():
            if name not in usual or getattr(self, name) != usual[name].default:
                raise _refused(self._refusal(name))
        if self.rungs > strategy.most_rungs:
            raise _refused(f"search.rungs cannot be {self.rungs}: the most is {strategy.most_rungs}.")
        self.__pydantic_extra__ = strategy.model_validate(self.own).model_dump(mode="json")
        return self

    def _unused(self) -> list[str]:
        strategy = strategy_class(self.method)
        is_open = strategy.model_config.get("extra") == "allow"
        foreign = [name for name in self.own if not (is_open or name in strategy.model_fields)]
        return [*foreign, *sorted(strategy.ignores), *["reduction"] * (self.rungs == 1)]

    def _refusal(self, name: str) -> str:
        strategy = strategy_class(self.method)
        if name == "reduction" and name not in strategy.ignores:
            return "search.reduction has no effect unless search.rungs is above 1."
        users = [method for method in STRATEGIES if name in strategy_class(method).model_fields]
        if not users and name not in strategy.ignores:
            known = [*type(self).model_fields, *strategy.model_fields]
            return f"There is no setting 'search.{name}'. {suggest(name, known)}"
        other = f" It is a setting of {' and '.join(map(repr, users))}." if users else ""
        return f"search.{name} has no effect with the method {self.method!r}.{other}"


def _refused(sentence: str) -> PydanticCustomError:
    return PydanticCustomError("sentence", "{sentence}", {"sentence": sentence})


def spelt_out(search: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings in which a `Strategy` that is given as the method has become its name and fields."""
    if not isinstance(strategy := search.get("method"), Strategy):
        return dict(search)
    name = type(strategy).__name__
    if clash := set(type(strategy).model_fields) & set(SearchSettings.model_fields):
        raise UserError(f"Every search has a setting {min(clash)!r}, so {name} cannot have such a field.")
    try:
        fields = strategy.model_dump(mode="json")
    except ValueError as error:
        raise UserError(
            f"The fields of {name} are stored with the run, so JSON must hold them. {error}"
        ) from None
    return {**fields, **search, "method": name_of(strategy)}


def applicable(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Return `shared` settings, such as a preset's, less those that mean nothing beside the `own` ones."""
    chosen = {**shared, **own}
    try:
        strategy = strategy_class(SearchSettings(method=chosen.get("method", "evolution")).method)
    except ValidationError:
        return dict(shared)  # whoever reads them all says what is wrong
    if strategy.model_config.get("extra") == "allow":
        return dict(shared)
    kept = {*SearchSettings.model_fields, *strategy.model_fields} - strategy.ignores
    if str(chosen.get("rungs", 1)) == "1":
        kept.discard("reduction")
    return {name: value for name, value in shared.items() if name in kept or not _is_setting(name)}


def _is_setting(name: str) -> bool:
    return name in SearchSettings.model_fields or any(
        name in strategy_class(m).model_fields for m in STRATEGIES
    )
