"""A plain function as a family, which is how `evo.minimize` uses the engine."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, Field

from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Family, Model, Prepared, Preset, Space, Task
from evo_core.families.running_trial import RunningTrial
from evo_core.families.serving import Host, has_parameter
from evo_core.tasks import Caught, WorkerTask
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
                "To continue it, call `evo.minimize` again with the same `out`, or open its `evo.Search`."
            )
        return ModelSpace(self.genome)

    def trainer(self, search: Bundle) -> Any:
        return self

    def amount(self, share: float) -> float:
        """Return the objective's `budget` for a share of the full one."""
        if not share:
            return type(self.max_budget)(0)
        amount = share * self.max_budget
        return max(1, round(amount)) if isinstance(self.max_budget, int) else amount

    def load(self, model: Bundle) -> Model:
        raise UserError(NO_MODEL)


@dataclass(frozen=True)
class Call(WorkerTask[Host]):
    """Call the objective. The result's `meta` has what it returned and recorded; its arrays, the folder."""

    text: str
    budget: float  # as shares of the full one
    start: float
    seed: int
    files: Bundle | None = field(repr=False)
    name: str  # the trial's key
    again: bool = False  # only for the sake of its folder

    def __str__(self) -> str:
        return f"the genome {self.text}"

    @property
    def kind(self) -> Hashable:
        return Call, self.budget

    @property
    def trial(self) -> str:
        return self.name

    @property
    def key(self) -> str:
        return "" if self.again else self.name

    def run(self, host: Host) -> Bundle | Caught:
        family, genome = host.trainer, host.space.load(self.text)
        trial = RunningTrial(family.amount(self.budget), family.amount(self.start), self.seed, self.files)
        given = {"budget": trial.budget, "trial": trial}
        try:
            returned = family.objective(genome, **{name: given[name] for name in wishes(family.objective)})
            report = trial._report()
        except Exception as error:
            error.add_note(f"The genome was {genome!r}.")
            raise
        finally:
            trial._close()
        if isinstance(returned, Caught):
            return returned
        facts = {"scores": as_numbers(returned) or repr(returned)[:200], "has_files": bool(report.arrays)}
        return Bundle({**report.meta, **facts}, dict(report.arrays))


def wishes(objective: Callable[..., object]) -> list[str]:
    """Return which of `budget` and `trial` an objective takes, after its genome."""
    names = [name for name in ("budget", "trial") if has_parameter(objective, name)]
    return [name for name in names if name != next(iter(inspect.signature(objective).parameters))]


def as_numbers(score: Any) -> list[float]:
    """Return a number or a sequence of numbers as a list, and anything else as an empty one."""
    values = score if isinstance(score, list | tuple) or getattr(score, "ndim", 0) == 1 else [score]
    are_numbers = all(hasattr(value, "__float__") and np.ndim(value) == 0 for value in values)
    return [float(value) for value in values] if are_numbers else []
