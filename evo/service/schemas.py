"""What goes in and out of the API. Clients rely on these fields: add, but never change or remove."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from evo.inspection import RunStatus, SweepStatus
from evo_core.types import Record

Kind = Literal["run", "sweep"]
State = Literal["waiting", "running", "stopping", "stopped", "finished", "failed"]
FileName = Literal["model.npz", "result.json", "history.csv", "config.yaml", "results.csv", "summary.md"]
ACTIVE: tuple[State, ...] = ("waiting", "running", "stopping")


class Dataset(Record):
    detail: str


class Upload(Record):
    source: str = Field(description="What to give as `source` in a config.")


class Column(Record):
    name: str
    understood_as: str | None = Field(description="Null for a column that is left out.")
    examples: list[str]


class Columns(Record):
    rows: int
    columns: list[Column]
    target: list[str]
    notes: list[str]


class Submission(Record):
    name: str = Field("", max_length=200, description="Any text. By default, the run's id.")
    config: dict[str, JsonValue] = Field(
        description="A run's config, or a sweep's if it has `datasets`.",
        examples=[{"data": {"source": "sklearn:wine"}, "search": {"generations": 20}}],
    )


class Extension(Record):
    generations: int | None = Field(None, ge=1, description="Extend a run to so many in all.")


class Run(Record):
    id: str
    name: str
    kind: Kind
    created: datetime
    state: State
    message: str | None = Field(description="Why it failed, or what it waits for.")
    progress: RunStatus | SweepStatus | None = Field(description="As in `evo status --json`, once begun.")
    files: list[FileName] = Field(description="Those that can be downloaded now.")
