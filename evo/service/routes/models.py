"""Using a finished run's model. A file is answered with CSV, and JSON records with records.

`Evo-Notes`, on each such answer, is a JSON list of remarks.
"""

import warnings
from pathlib import Path
from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import JsonValue

from evo.report import plot_json
from evo.service import limits, scores, using
from evo.service.describing import describe
from evo.service.routes.common import TAKES_FILE, FileDownload, Folder, saved_as
from evo.service.routes.given import TAKES_ROWS, CsvResponse, Given, RunModel, notes_header
from evo.service.schemas import Drift, Evaluation, Heading, OnnxInput, Reasons
from evo.service.tables import sheets_of, table_work
from evo.service.using import method
from evo_core.errors import DataWarning, UserError
from evo_core.tabular.model import TableModel

router = APIRouter()
Ids = Annotated[list[str] | None, Query(alias="id", description="Columns to copy in front of the answers.")]


@router.post("/runs/{run_id}/heading", openapi_extra=TAKES_ROWS)
def read_heading(given: Given) -> Heading:
    """The size and the columns of the table in the body, as the model reads it, and their drift."""
    sheets = sheets_of(str(given.body)) if isinstance(given.body, Path) else []
    return given.apply(lambda rows: using.heading(given.model, rows, sheets))[0]


@router.post("/runs/{run_id}/drift", openapi_extra=TAKES_ROWS)
def measure_drift(given: Given) -> list[Drift]:
    """What `evo drift` gives: how far each column has moved since training, the farthest first."""
    return given.apply(lambda rows: using.drift(given.model, rows))[0]


@router.post("/runs/{run_id}/predictions", response_class=CsvResponse, openapi_extra=TAKES_ROWS)
def predict(given: Given, ids: Ids = None) -> Response:
    """What `evo predict` gives for the table, image or zip of images in the body."""
    return given.as_table(
        "predictions", given.model.predict, ids, takes_records=isinstance(given.model, TableModel)
    )


@router.post("/runs/{run_id}/intervals", response_class=CsvResponse, openapi_extra=TAKES_ROWS)
def predict_intervals(
    given: Given, coverage: Annotated[float, Query(gt=0, lt=1)] = 0.9, ids: Ids = None
) -> Response:
    """The predictions, each with the interval, or the set of classes, that holds the truth so often."""
    has_classes = method(given.model, "schema").task == "classification"
    bounds = method(given.model, "predict_set" if has_classes else "predict_interval")

    def work(rows: pd.DataFrame) -> pd.DataFrame:
        predictions = given.model.predict(rows)
        return predictions.assign(**bounds(rows, coverage))

    return given.as_table("intervals", work, ids)


@router.post("/runs/{run_id}/explanations", response_class=CsvResponse, openapi_extra=TAKES_ROWS)
def explain(given: Given, ids: Ids = None) -> Response:
    """What each column adds to the prediction, for each of the table's first rows."""

    def work(rows: pd.DataFrame) -> pd.DataFrame:
        if len(rows) > limits.EXPLAINED_ROWS:
            warnings.warn(
                f"Only the first {limits.EXPLAINED_ROWS} rows are explained.", DataWarning, stacklevel=1
            )
        return pd.DataFrame(method(given.model, "explain")(rows.iloc[: limits.EXPLAINED_ROWS]))

    return given.as_table("explanations", work, ids)


@router.post("/runs/{run_id}/reasons", openapi_extra=TAKES_ROWS)
def give_reasons(
    given: Given,
    first: Annotated[int, Query(ge=1, description="The row to begin at.")] = 1,
    count: Annotated[int, Query(ge=1, le=limits.EXPLAINED_ROWS)] = 6,
    id_column: Annotated[str | None, Query(alias="id", description="The column that names a row.")] = None,
) -> Reasons:
    """For `count` rows, the few columns that moved the prediction most."""
    rows, notes = given.apply(lambda rows: using.reasons(given.model, rows, first, count, id_column))
    return Reasons(rows=rows, notes=notes)


@router.post("/runs/{run_id}/evaluation", openapi_extra=TAKES_ROWS)
def evaluate(given: Given) -> Evaluation:
    """The model's measures on a table that holds the target."""
    found, notes = given.apply(method(given.model, "evaluate"))
    measures = scores.measures(describe(given.folder).family, found["test"], found["baseline"])
    if isinstance(given.body, Path) and using.is_training_file(given.folder, given.body):
        notes.insert(0, "This is the file that the model learned from, so these scores flatter it.")
    return Evaluation(measures=measures, notes=notes)


@router.post("/runs/{run_id}/imputations", response_class=CsvResponse, openapi_extra=TAKES_ROWS)
def impute(given: Given) -> Response:
    """What `evo impute` gives for the table in the body."""
    return given.as_table("filled", given.model.impute, None)


@router.post("/runs/{run_id}/features", response_class=CsvResponse, openapi_extra=TAKES_ROWS)
def transform(given: Given, ids: Ids = None) -> Response:
    """The features that a model of the family `carving` has learned."""
    return given.as_table("features", method(given.model, "transform"), ids)


@router.post("/runs/{run_id}/masks", response_class=FileDownload, openapi_extra=TAKES_FILE)
def draw_masks(given: Given) -> Response:
    """For a model of the family `crf`: a zip with the predictions and a mask for each image."""
    content, notes = given.apply(lambda rows: using.masks(given.model, rows))
    return FileDownload(content, headers=given.headers("masks.zip", notes))


@router.get("/runs/{run_id}/onnx", response_class=FileDownload)
def export_onnx(folder: Folder, model: RunModel) -> Response:
    """What `evo export` writes."""
    from evo.export import to_onnx

    with table_work() as notes:
        content = to_onnx(model)
    return FileDownload(content, headers=notes_header(notes) | saved_as(folder, "model.onnx"))


@router.get("/runs/{run_id}/onnx-inputs")
def list_onnx_inputs(model: RunModel) -> list[OnnxInput]:
    """The inputs of the ONNX file, each with its unit."""
    from evo.export import inputs, why_not

    if (refusal := why_not(model)) or not isinstance(model, TableModel):
        raise UserError(refusal)
    return [OnnxInput.model_validate(each, from_attributes=True) for each in inputs(model)]


@router.get("/runs/{run_id}/model-plots", include_in_schema=False)
def get_model_plots(model: RunModel) -> list[JsonValue]:
    from evo_core.tabular.explanation_plots import explanation_plots

    with table_work():
        return [plot_json(plot) for plot in explanation_plots(model)] if isinstance(model, TableModel) else []
