"""The `data`, `split` and `model` sections of a config. A range or a list is searched; one value is fixed."""

from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from evo_core.data import settings as tables
from evo_core.data.settings import ReadOptions, Text, Texts
from evo_core.families.interface import Preset, Task
from evo_core.families.interventions.genome import Kind, Pooling, Prior
from evo_core.genes.kinds import Choices, Range
from evo_core.types import DataSettings, Record

Strength = Annotated[float, Field(ge=1e-6, le=1e6)]


def _with_levels(targets: object) -> object:
    if isinstance(targets, str | int | float):
        return {targets: None}
    if isinstance(targets, list | tuple):
        return dict.fromkeys(map(str, targets))
    return {} if targets is None else targets


# One measurement, a list of them, or a mapping from each to the value that the action gives it.
Targets = Annotated[dict[Text, Text | None], BeforeValidator(_with_levels)]


class InterventionsData(DataSettings, ReadOptions):
    """Every column that is neither an action nor dropped is a measurement."""

    actions: Texts = ()  # columns that are on or off
    condition: Text | None = None  # or one column that names the actions, as in `a+b`
    control: Text | None = None  # what that column calls no action, if it is none of the usual words
    acts_on: dict[Text, Targets] = Field(default_factory=dict)
    bins: int = Field(3, ge=2, le=16)
    types: dict[Text, tables.Kind] = Field(default_factory=dict)
    drop: Texts = ()
    not_missing: Texts = ()


class InterventionsSplit(Record):
    test: float = Field(0.2, ge=0, le=0.9)  # the share of rows that only the final score sees
    by: Literal["rows", "regimes", "alternating"] = "rows"
    regimes: Texts = ()  # to hold out, in place of a random choice

    @property
    def holds_out_regimes(self) -> bool:
        return self.by == "regimes" or bool(self.regimes)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.regimes and self.by == "alternating":
            raise ValueError("give split.regimes or split.by=alternating, not both")
        return self


class InterventionsSettings(Record):
    kind: Choices[Kind] = get_args(Kind)
    pooling: Choices[Pooling] = get_args(Pooling)

    components: Range[Annotated[int, Field(ge=1, le=128)]] = (1, 64)
    gated: Choices[bool] = (True, False)
    l2: Range[Strength] = (0.001, 100.0)
    action_l2: Range[Strength] = (0.001, 100.0)
    edge_l2: Range[Strength] = (0.001, 100.0)
    edge_share: Choices[Annotated[float, Field(ge=0, le=1)]] = (1.0, 0.5, 0.25)
    action_edges: Choices[bool] = (True, False)

    ess: Range[Strength] = (0.1, 100.0)
    max_parents: Range[Annotated[int, Field(ge=1, le=6)]] = (1, 5)
    max_actions: Range[Annotated[int, Field(ge=1, le=3)]] = (1, 2)
    prior: Choices[Prior] = get_args(Prior)
    average: Choices[bool] = (True, False)

    folds: int = Field(3, ge=1, le=20)  # 1 validates on a fifth of the rows
    ensemble: int = Field(5, ge=1, le=10)  # the most models that share in one answer
    edges_over: Literal["orderings", "dags"] = "orderings"  # what edge probabilities count once

    @property
    def pairs(self) -> list[tuple[Kind, Pooling]]:
        """Each model with each pooling that suits it: only a DAG has arrows to cut."""
        pairs = ((kind, pooling) for pooling in self.pooling for kind in self.kind)
        return [
            (kind, pooling) for kind, pooling in dict.fromkeys(pairs) if pooling != "perfect" or kind == "dag"
        ]


InterventionsTask = Task[InterventionsData, InterventionsSplit]
PRESETS = {
    "default": Preset(
        InterventionsSettings,
        {"search": {"population": 16, "generations": 6, "elites": 2}},
        data=InterventionsData,
        split=InterventionsSplit,
    )
}
