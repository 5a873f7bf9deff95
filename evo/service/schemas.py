"""What goes in and out of the API. Clients rely on these fields: add, but never change or remove."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from evo.running.inspection import RunStatus
from evo.sweep.status import SweepStatus
from evo_core.errors import Fix
from evo_core.io.settings import Kind as ColumnKind
from evo_core.tabular.reasons import Reason
from evo_core.types import Record

Kind = Literal["run", "sweep"]
State = Literal["waiting", "running", "stopping", "stopped", "finished", "failed"]
FileName = Literal[
    "model.npz",
    "result.json",
    "history.csv",
    "trials.csv",
    "config.yaml",
    "results.csv",
    "summary.md",
    "summary.tex",
]
Action = Literal["stop", "resume", "extend", "retry", "rename", "restart", "delete"]
Use = Literal[
    "predictions",
    "intervals",
    "evaluation",
    "explanations",
    "imputations",
    "features",
    "masks",
    "onnx",
    "drift",
]
ACTIVE: tuple[State, ...] = ("waiting", "running", "stopping")


class Problem(Record):
    detail: str = Field(description="The cause and its fixes, worded for the `evo` command.")
    cause: str | None = Field(None, description="The cause alone, where there are fixes.")
    fixes: list[Fix] = Field([], description="Settings that would settle it, each with its choices.")


class Upload(Record):
    source: str = Field(description="What to give as `source` in a config.")


class Column(Record):
    name: str
    understood_as: str | None = Field(description="Null for a column that is left out.")
    left_out_because: str | None = Field(None, description="Only in a preview.")
    examples: list[str]


class Columns(Record):
    rows: int
    columns: list[Column]
    target: list[str]
    notes: list[str]


class Preview(Columns):
    problem: Problem | None = Field(description="What must be settled before a run can start.")
    data: dict[str, JsonValue] = Field(description="The section, less what this family or table lacks.")
    split: dict[str, JsonValue] = Field(description="Likewise.")
    absent: list[str] = Field(description="Columns that the settings name and the table lacks.")
    accepted: list[str] = Field(description="The dotted keys of the settings that apply.")
    kinds: dict[str, ColumnKind] = Field(description="The type of each column that a model could use.")
    classes: list[str] = Field(description="The target's, if it has any.")
    metrics: list[str] = Field(description="The choices of `model.metric`.")
    sheets: list[str] = Field(description="A workbook's.")


class Submission(Record):
    name: str = Field("", max_length=200, description="Any text. By default, the run's id.")
    config: dict[str, JsonValue] = Field(
        description="A run's config, or a sweep's if it has `datasets`.",
        examples=[{"data": {"source": "sklearn:wine"}, "search": {"generations": 20}}],
    )
    filenames: dict[str, Annotated[str, Field(max_length=255)]] = Field(
        {}, description="By source, the name to show for each upload."
    )


class Renaming(Record):
    name: str = Field(max_length=200)


class Extension(Record):
    generations: int | None = Field(None, ge=1, description="Extend a run to so many in all.")


class Holdout(Record):
    kind: str = Field(
        description="`entities`: rows whose value in `column` is new; `later`: the latest by it."
    )
    column: str | None = Field(None, description="Null for a sweep, as is `rows`.")
    rows: int | None = None
    test: dict[str, float]


class Score(Record):
    measure: str
    value: float
    low: float | None = Field(None, description="The ends of a 95% interval, if there is one.")
    high: float | None = None
    is_maximised: bool | None = Field(None, description="Null if only a user's own family could tell.")
    positive: str | None = Field(None, description="The class that it is of, if it depends on one.")
    holdouts: list[Holdout] = Field([], description="The measures on rows that are harder than random ones.")
    method: str | None = Field(None, description="Of a sweep: the best method, whose mean this is.")


class Run(Record):
    id: str
    name: str
    kind: Kind
    created: datetime
    state: State
    message: str | None = Field(description="Why it failed, or what it waits for.")
    progress: RunStatus | SweepStatus | None = Field(description="As in `evo status --json`, once begun.")
    files: list[FileName] = Field(description="Those that can be downloaded now.")
    actions: list[Action] = Field([], description="What can be done with it now.")
    table: str = Field("", description="The name of its data; for a sweep, of all its data.")
    target: list[str] = Field(default_factory=list)
    family: str = ""
    score: Score | None = Field(None, description="The leading test measure, once there is a model.")
    league: str | None = Field(None, description="Equal for runs whose scores compare.")
    sweep: str | None = Field(None, description="For a sweep's cell, the sweep's id.")


class Deleted(Record):
    id: str = Field(description="Of this deletion.")
    run_id: str
    name: str
    until: datetime = Field(description="When it is erased for good.")


class Measure(Record):
    name: str
    test: float
    baseline: float | None
    is_maximised: bool | None


class Member(Record):
    weight: float
    architecture: str


class Details(Record):
    ending: str | None = Field(None, description="Why the run ended.")
    model_generation: int | None = Field(None, description="The generation that `model.npz` is from.")
    model_choice: str | None = Field(None, description="After an extension, why that model is in use.")
    uses: list[Use] = Field([], description="The routes that work with its model.")
    onnx_refusal: str | None = Field(None, description="Why a table's model does not export.")
    measures: list[Measure] = Field(default_factory=list)
    decision: dict[str, JsonValue] = Field({}, description="With two classes: the threshold and its effect.")
    held_rows: int = Field(0, description="How many encoded training rows its model holds.")
    members: list[Member] = Field([], description="Of its ensemble.")
    features: list[dict[str, JsonValue]] = Field(
        [], description="Each constructed column's `formula` and `gain`."
    )
    settings: dict[str, JsonValue] = Field({}, description="By dotted key.")
    columns: list[tuple[str, str]] = Field([], description="Each column's name, and how it was read.")
    notes: list[str] = Field(default_factory=list)


class Cell(Record):
    id: str = Field(description="It serves as a run's id.")
    dataset: str
    missing: float
    method: str
    repetition: int
    state: str
    cause: str | None
    test: dict[str, float]
    score: Score | None


class Trials(Record):
    total: int
    columns: list[str]
    rows: list[list[JsonValue]] = Field(description="Null stands for an inactive gene or no finite score.")


class Comparison(Record):
    runs: list[Run]
    details: list[Details]
    cautions: list[str] = Field(description="Why the runs' scores do not compare.")
    scores_compare: bool = Field(description="Whether their test scores do.")
    plots: list[JsonValue]


class Evaluation(Record):
    measures: list[Measure]
    notes: list[str]


class Drift(Record):
    column: str
    drifted: bool
    distance: float | None = Field(description="From 0, for none, to 1.")
    p_value: float | None
    change: str = Field(description="In words.")


class RowReason(Reason):
    row: int = Field(description="Its place in the table, from 1.")
    id: str | None


class Reasons(Record):
    rows: list[RowReason]
    notes: list[str]


class OnnxInput(Record):
    name: str
    type: str
    unit: str
    meaning: str


class Heading(Record):
    rows: int
    columns: list[str]
    has_targets: bool = Field(description="Whether the model can be evaluated on it.")
    sheets: list[str]
    drift: list[Drift] | None = Field(description="Null if the model cannot tell it of this table.")
