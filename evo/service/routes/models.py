"""Using a finished run's model. `Evo-Notes`, on each answer that is a file, is a JSON list of remarks."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

import pandas as pd
from fastapi import APIRouter, Depends, Query
from fastapi.responses import Response
from pydantic import JsonValue

from evo.report import plot_json
from evo.service import limits, using
from evo.service.describing import describe
from evo.service.routes.common import TAKES_FILE, FileDownload, Filename, Folder, Received, saved_as
from evo.service.schemas import Evaluation, Heading
from evo.service.tables import table_work
from evo.service.using import method
from evo_core.data.output import to_csv
from evo_core.errors import DataWarning
from evo_core.families.interface import Model
from evo_core.io.settings import ReadOptions

router = APIRouter()
T = TypeVar("T")


class CsvResponse(Response):
    media_type = "text/csv"


def _model(folder: Folder) -> Model:
    return using.model_of(folder)


def _read_options(
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    day_first: bool | None = None,
    last_year: int | None = None,
    missing: Annotated[list[str] | None, Query()] = None,
) -> ReadOptions:
    """What is not given is as in the training file."""
    return ReadOptions.model_validate({key: value for key, value in locals().items() if value is not None})


RunModel = Annotated[Model, Depends(_model)]
Ids = Annotated[list[str] | None, Query(alias="id", description="Columns to copy in front of the answers.")]


@dataclass
class _Given:
    """A model, and the file that it was sent."""

    folder: Folder
    model: RunModel
    options: Annotated[ReadOptions, Depends(_read_options)]
    path: Received
    filename: Filename = "table.csv"

    def apply(self, work: Callable[[pd.DataFrame], T]) -> tuple[T, list[str]]:
        with table_work() as notes, using.rows_of(self.model, self.path, self.filename, self.options) as rows:
            answer = work(rows)
        return answer, [note.replace(str(self.path), "the file")[:300] for note in dict.fromkeys(notes)]

    def as_csv(
        self, name: str, work: Callable[[pd.DataFrame], pd.DataFrame], ids: list[str] | None
    ) -> Response:
        def answers(rows: pd.DataFrame) -> str:
            found = work(rows)
            return to_csv(using.with_ids(found, rows.iloc[: len(found)], ids) if ids else found)

        content, notes = self.apply(answers)
        return CsvResponse(content, headers=self.headers(f"{name}.csv", notes))

    def headers(self, ending: str, notes: list[str]) -> dict[str, str]:
        shown = notes[:10]
        while len(header := json.dumps(shown)) > 2000:  # proxies refuse long headers
            shown.pop()
        return {"Evo-Notes": header, **saved_as(self.folder, ending, self.filename)}


Given = Annotated[_Given, Depends()]


@router.post("/runs/{run_id}/heading", openapi_extra=TAKES_FILE)
def read_heading(given: Given) -> Heading:
    """The size and the columns of the table in the body, as the model reads it."""
    return given.apply(lambda rows: using.heading(given.model, rows, given.path))[0]


@router.post("/runs/{run_id}/predictions", response_class=CsvResponse, openapi_extra=TAKES_FILE)
def predict(given: Given, ids: Ids = None) -> Response:
    """What `evo predict` gives for the table, image or zip of images in the body."""
    return given.as_csv("predictions", given.model.predict, ids)


@router.post("/runs/{run_id}/intervals", response_class=CsvResponse, openapi_extra=TAKES_FILE)
def predict_intervals(
    given: Given, coverage: Annotated[float, Query(gt=0, lt=1)] = 0.9, ids: Ids = None
) -> Response:
    """The predictions, each with the interval, or the set of classes, that holds the truth so often."""
    has_classes = method(given.model, "schema").task == "classification"
    bounds = method(given.model, "predict_set" if has_classes else "predict_interval")

    def work(rows: pd.DataFrame) -> pd.DataFrame:
        predictions = given.model.predict(rows)
        return predictions.assign(**bounds(rows, coverage))

    return given.as_csv("intervals", work, ids)


@router.post("/runs/{run_id}/explanations", response_class=CsvResponse, openapi_extra=TAKES_FILE)
def explain(given: Given, ids: Ids = None) -> Response:
    """What each column adds to the prediction, for each of the table's first rows."""

    def work(rows: pd.DataFrame) -> pd.DataFrame:
        if len(rows) > limits.EXPLAINED_ROWS:
            warnings.warn(
                f"Only the first {limits.EXPLAINED_ROWS} rows are explained.", DataWarning, stacklevel=1
            )
        return pd.DataFrame(method(given.model, "explain")(rows.iloc[: limits.EXPLAINED_ROWS]))

    return given.as_csv("explanations", work, ids)


@router.post("/runs/{run_id}/evaluation", openapi_extra=TAKES_FILE)
def evaluate(given: Given) -> Evaluation:
    """The model's measures on a table that holds the target."""
    found, notes = given.apply(method(given.model, "evaluate"))
    measures = using.measures(describe(given.folder).family, found["test"], found["baseline"])
    return Evaluation(measures=measures, notes=notes)


@router.post("/runs/{run_id}/imputations", response_class=CsvResponse, openapi_extra=TAKES_FILE)
def impute(given: Given) -> Response:
    """What `evo impute` gives for the table in the body."""
    return given.as_csv("filled", given.model.impute, None)


@router.post("/runs/{run_id}/features", response_class=CsvResponse, openapi_extra=TAKES_FILE)
def transform(given: Given, ids: Ids = None) -> Response:
    """The features that a model of the family `carving` has learned."""
    return given.as_csv("features", method(given.model, "transform"), ids)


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
    return FileDownload(content, headers={"Evo-Notes": json.dumps(notes), **saved_as(folder, "model.onnx")})


@router.get("/runs/{run_id}/model-plots", include_in_schema=False)
def get_model_plots(model: RunModel) -> list[JsonValue]:
    from evo_core.tabular.explanation_plots import explanation_plots
    from evo_core.tabular.model import TableModel

    with table_work():
        return [plot_json(plot) for plot in explanation_plots(model)] if isinstance(model, TableModel) else []
