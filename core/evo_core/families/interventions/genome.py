"""A model, a way to pool regimes, and their hyperparameters."""

from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from evo_core.types import Record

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
    def _without_idle_genes(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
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
