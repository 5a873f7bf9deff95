"""A plain function as a family, which is how `evo.minimize` uses the engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Family, Model, Prepared, Preset, Space, Task
from evo_core.families.serving import has_parameter
from evo_core.types import DataSettings, Record

if TYPE_CHECKING:
    import pandas as pd

NO_MODEL = "This is a run of `evo.minimize`, which makes no model. `evo trials` shows what it found."


class ObjectiveSettings(Record):
    """The section `model` of a run of `evo.minimize`."""

    max_budget: int | float = Field(
        default=1.0, gt=0, allow_inf_nan=False, description="The objective's `budget` at the top rung."
    )


class NoModel(Model):
    """All that a function's search leaves is its trials."""

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        raise UserError(NO_MODEL)

    def to_bundle(self) -> Bundle:
        return Bundle({})


@dataclass(frozen=True)
class ObjectiveFamily(Family):
    """Without its arguments, as the registry makes it, it serves only to read a stored run's config.

    Args:
        objective: The function to minimise.
        genome: The class of its argument.
        max_budget: What it gets as `budget` at the top rung. A whole number makes every budget whole.
    """

    objective: Callable[..., Any] | None = None
    genome: type[BaseModel] | None = None
    max_budget: float = 1.0

    presets = {"default": Preset(ObjectiveSettings, data=DataSettings, split=Record)}  # noqa: RUF012

    def prepare(self, task: Task[Any, Any], given: object = None) -> Prepared:
        return Prepared(Bundle({"max_budget": self.max_budget}), Bundle({}))

    def space(self, search: Bundle) -> Space[Any]:
        from evo_core.space.model_space import ModelSpace

        if self.genome is None:
            raise UserError(
                "This is a run of `evo.minimize`, whose objective is not stored. "
                "To continue it, call `evo.minimize` again with the same `out`."
            )
        return ModelSpace(self.genome)

    def trainer(self, search: Bundle) -> ObjectiveFamily:
        return self

    def score(self, genomes: Sequence[Any], budget: float = 1.0) -> list[Any]:
        assert self.objective is not None
        amount = budget * self.max_budget
        amount = max(1, round(amount)) if isinstance(self.max_budget, int) else amount
        options = {"budget": amount} if has_parameter(self.objective, "budget") else {}
        scores = []
        for genome in genomes:
            try:
                scores.append(self.objective(genome, **options))
            except Exception as error:
                error.add_note(f"The genome was {genome!r}.")
                raise
        return scores

    def fit(self, genomes: Sequence[Any]) -> list[Bundle]:
        return [Bundle({})] * len(genomes)

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> Model:
        return NoModel()

    def load(self, model: Bundle) -> Model:
        raise UserError(NO_MODEL)
