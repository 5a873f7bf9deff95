"""What a search reports. None of it depends on time or machine, unless a time budget ends the search."""

from typing import Literal

from pydantic import Field, JsonValue

from evo.storage.formats import FORMAT
from evo_core.types import Record

StopRule = Literal["generations", "evaluations", "patience", "time_budget", "callback", "exhausted"]


class HistoryRow(Record):
    """A generation at a glance: a row of `history.csv`."""

    generation: int = Field(description="Its number, from 1.")
    best: float = Field(description="The best fitness so far, at the full budget.")
    median: float = Field(description="The median fitness of this generation; in a race, at the first rung.")
    diversity: float = Field(description="The chance that two of its genomes differ at a gene.")
    evaluations: int = Field(description="Trials so far. A genome found in the cache does not count.")
    diverged: int = Field(description="Members of this generation without a finite fitness.")
    failed: int = Field(description="New trials that raised a caught error, or killed or hung their workers.")


class Found(Record):
    """A genome worth reporting."""

    genome: dict[str, JsonValue] = Field(description="Its genes.")
    fitness: float = Field(description="Its fitness, of which lower is better.")
    scores: tuple[float, ...] = Field(default=(), description="With several scores, all of them.")
    standard_error: float | None = Field(default=None, description="In a noisy search, that of the fitness.")
    size: int = Field(description="The second objective, such as the number of columns or of parameters.")
    description: dict[str, JsonValue] = Field(description="The genome in the user's terms.")


class InUse(Record):
    """Which of an extended run's finished models is `model.npz`."""

    generation: int = Field(description="The generation at which it was finished.")
    file: str = Field(description="Its copy, in the run's folder.")
    passed_over: int = Field(description="The generation of the model that it was last compared with.")
    reason: str = Field(description="A sentence that says so.")


class RunResult(Record):
    """The content of `result.json`."""

    format: int = Field(default=FORMAT, description="The version of the file's layout.")
    generations: int = Field(description="How many generations the search took.")
    evaluations: int = Field(description="How many trials it scored.")
    stopped_by: StopRule | None = Field(
        default=None, description="The rule that ended it. A format-1 result does not say."
    )
    best: Found = Field(description="The best genome.")
    test: dict[str, float] = Field(description="The model's measures on rows that no choice has seen.")
    baseline: dict[str, float] = Field(description="The same for a predictor that ignores the features.")
    details: dict[str, JsonValue] = Field(description="Whatever else the family reports.")
    pareto_front: list[Found] = Field(
        description="With several objectives, the genomes that none beats in all."
    )
    failed: list[JsonValue] = Field(
        description="The last genomes that raised a caught error, or killed or hung their workers."
    )
    in_use: InUse | None = Field(
        default=None,
        description="After an extension, the model that `test`, `baseline` and `details` describe.",
    )
