"""The genome, and the sections `data`, `split` and `model` of a config.

In `model`, a range or a list is searched, and a single value is fixed.
"""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from evo_core.families.interface import Preset, Task
from evo_core.io import settings as tables
from evo_core.io.settings import ReadOptions, Text, Texts
from evo_core.space.kinds import Choices, Range
from evo_core.types import DataSettings, Record

Kind = Literal["dag", "crf", "mixture"]
Pooling = Literal["conditional", "perfect", "independent", "ignore"]
Prior = Literal["balanced", "flat"]

_ALWAYS: dict[str, tuple[str, ...]] = {
    "mixture": ("components", "l2"),
    "crf": ("l2", "edge_l2", "edge_share"),
    "dag": ("ess", "max_parents", "prior", "average"),
}
_IF_CONDITIONAL: dict[str, tuple[str, ...]] = {
    "mixture": ("action_l2", "gated"),
    "crf": ("action_l2", "action_edges"),
    "dag": ("max_actions",),
}


def active_genes(kind: str, pooling: str) -> tuple[str, ...]:
    return ("kind", "pooling", *_ALWAYS[kind], *(_IF_CONDITIONAL[kind] if pooling == "conditional" else ()))


class Genome(Record):
    """A gene that its model does not read keeps its default, and is not written out."""

    kind: Kind = "dag"
    pooling: Pooling = "conditional"
    components: int = 16
    gated: bool = True  # whether the components' shares depend on the actions
    l2: float = 0.1  # a penalty is half of this times the squared weights, against the loss of all rows
    action_l2: float = 1.0
    edge_l2: float = 1.0
    edge_share: float = 1.0  # of all pairs of variables
    action_edges: bool = False
    ess: float = 1.0  # BDeu's equivalent sample size
    max_parents: int = 4
    max_actions: int = 2  # among one variable's parents
    prior: Prior = "balanced"
    average: bool = True  # or else the most probable DAG

    @model_serializer(mode="wrap")
    def _without_inactive_genes(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        active = active_genes(self.kind, self.pooling)
        return {name: value for name, value in dump(self).items() if name in active}

    @property
    def model_name(self) -> str:
        dag = "average over DAGs" if self.average else "most probable DAG"
        return {"dag": dag, "crf": "pairwise CRF", "mixture": "mixture of regressors"}[self.kind]

    @property
    def settings_text(self) -> str:
        genes = self.model_dump(exclude={"kind", "pooling", "average"})
        return ", ".join(f"{name} {str(value).lower().removesuffix('.0')}" for name, value in genes.items())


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

    actions: Texts = Field((), description="Columns that are on or off, one for each action.")
    condition: Text | None = Field(
        None, description="In place of `actions`, a column that names them, as in `a+b`."
    )
    control: Text | None = Field(
        None, description="What that column calls no action, if it is none of the usual words."
    )
    acts_on: dict[Text, Targets] = Field(
        default_factory=dict,
        description="The measurements that each action acts on, optionally with the values that it sets.",
    )
    bins: int = Field(3, ge=2, le=16, description="A number with more values is cut into this many bins.")
    types: dict[Text, tables.Kind] = Field(
        default_factory=dict,
        description="`numeric` or `categorical` by column, in place of the inferred type.",
    )
    drop: Texts = Field((), description="Columns to leave out.")
    not_missing: Texts = Field(
        (), description="Texts that are values, although they usually mark a missing one."
    )


class InterventionsSplit(Record):
    test: float = Field(0.2, ge=0, le=0.9, description="The share of rows in the test set.")
    by: Literal["rows", "regimes", "alternating"] = Field(
        "rows", description="Test on a share of each regime, on whole regimes, or on rows at even steps."
    )
    regimes: Texts = Field((), description="The regimes to test on, in place of a random choice.")

    @property
    def holds_out_regimes(self) -> bool:
        return self.by == "regimes" or bool(self.regimes)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.regimes and self.by == "alternating":
            raise ValueError("give split.regimes or split.by=alternating, not both")
        return self


class InterventionsSettings(Record):
    kind: Choices[Kind] = Field(get_args(Kind), description="The models to search.")
    pooling: Choices[Pooling] = Field(get_args(Pooling), description="What the regimes share.")

    components: Range[Annotated[int, Field(ge=1, le=128)]] = Field(
        (1, 64), description="Mixture: the number of components."
    )
    gated: Choices[bool] = Field(
        (True, False), description="Mixture: whether the components' shares depend on the actions."
    )
    l2: Range[Strength] = Field((0.001, 100.0), description="Mixture and CRF: the L2 penalty on the weights.")
    action_l2: Range[Strength] = Field(
        (0.001, 100.0), description="Mixture and CRF: the L2 penalty on the actions' weights."
    )
    edge_l2: Range[Strength] = Field((0.001, 100.0), description="CRF: the L2 penalty on the edges.")
    edge_share: Choices[Annotated[float, Field(ge=0, le=1)]] = Field(
        (1.0, 0.5, 0.25), description="CRF: the share of all pairs of measurements that get an edge."
    )
    action_edges: Choices[bool] = Field(
        (True, False), description="CRF: whether the edges depend on the actions."
    )

    ess: Range[Strength] = Field((0.1, 100.0), description="DAG: BDeu's equivalent sample size.")
    max_parents: Range[Annotated[int, Field(ge=1, le=6)]] = Field(
        (1, 5), description="DAG: the most measurements among a variable's parents."
    )
    max_actions: Range[Annotated[int, Field(ge=1, le=3)]] = Field(
        (1, 2), description="DAG: the most actions among a variable's parents."
    )
    prior: Choices[Prior] = Field(
        get_args(Prior), description="DAG: `balanced` over the sizes of parent sets, or `flat`."
    )
    average: Choices[bool] = Field(
        (True, False), description="DAG: average over all DAGs, or take the most probable."
    )

    folds: int = Field(
        3, ge=1, le=20, description="Cross-validation folds; 1 validates on a fifth of the rows."
    )
    ensemble: int = Field(5, ge=1, le=10, description="The most base estimators in one prediction.")
    edges_over: Literal["orderings", "dags"] = Field(
        "orderings", description="What edge probabilities count once: each ordering, or each DAG."
    )
    keep_rows: bool = Field(
        False,
        description="Keep the training rows in the model, so that `log_prob` averages over all DAGs and not "
        "over 200 drawn ones.",
    )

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
