"""What the routes that use a model are given, a file or JSON records, and how they answer in kind."""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pandas as pd
from fastapi import Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response
from pydantic_core import to_json

from evo.service import using
from evo.service.folders import ServedFolder
from evo.service.routes.common import AllFolders, AllUploads, Filename, Folder, receiving, saved_as
from evo.service.tables import table_work
from evo_core.data.output import SEPARATOR, to_csv
from evo_core.errors import UserError, listed
from evo_core.families.interface import Model
from evo_core.io.frames import records_frame
from evo_core.io.names import unique_names
from evo_core.io.settings import ReadOptions

T = TypeVar("T")
_RECORD = {"type": "object", "description": "A row's cells by column."}
TAKES_ROWS = {
    "requestBody": {
        "required": True,
        "content": {
            "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
            "application/json": {"schema": {"anyOf": [_RECORD, {"type": "array", "items": _RECORD}]}},
        },
    }
}


class CsvResponse(Response):
    media_type = "text/csv"


def _model(folder: Folder) -> Model:
    return using.model_of(folder)


async def _read_options(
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


@dataclass
class Sent:
    """A model, and the rows that it was sent: a file, or the text of JSON records."""

    folder: ServedFolder
    model: Model
    body: Path | bytes
    filename: str
    options: ReadOptions

    def apply(self, work: Callable[[pd.DataFrame], T], *, takes_records: bool = False) -> tuple[T, list[str]]:
        """Work that `takes_records` is spared the frame, which takes longer than predicting a row."""
        with table_work() as notes, self._rows(takes_records) as rows:
            answer = work(rows)
        if isinstance(self.body, Path):
            notes = [note.replace(str(self.body), "the file") for note in notes]
        return answer, [note[:300] for note in dict.fromkeys(notes)]

    def as_table(
        self,
        name: str,
        work: Callable[[pd.DataFrame], pd.DataFrame],
        ids: list[str] | None,
        *,
        takes_records: bool = False,
    ) -> Response:
        """CSV for a file, and records for records."""

        def answers(rows: pd.DataFrame) -> pd.DataFrame:
            found = work(rows)
            return using.with_ids(found, rows.iloc[: len(found)], ids) if ids else found

        found, notes = self.apply(answers, takes_records=takes_records and not ids)
        if isinstance(self.body, bytes):
            return Response(_as_records(found), media_type="application/json", headers=notes_header(notes))
        separator = {"Evo-Separator": json.dumps(found.attrs.get(SEPARATOR, ","))}
        return CsvResponse(to_csv(found), headers=self.headers(f"{name}.csv", notes) | separator)

    def headers(self, ending: str, notes: list[str]) -> dict[str, str]:
        return notes_header(notes) | saved_as(self.folder, ending, self.filename)

    @contextmanager
    def _rows(self, takes_records: bool) -> Iterator[Any]:
        if isinstance(self.body, Path):
            with using.rows_of(self.model, self.body, self.filename, self.options) as rows:
                yield rows
        elif given := sorted(self.options.model_fields_set):
            raise UserError(f"{listed(given)} describes a file, and these rows are JSON records.")
        else:
            records = using.records_of(self.model, self.body)
            yield records if takes_records else records_frame(records)


async def _sent(
    request: Request,
    run_id: str,
    folders: AllFolders,
    options: Annotated[ReadOptions, Depends(_read_options)],
    uploads: AllUploads,
    filename: Filename = "table.csv",
) -> AsyncIterator[Sent]:
    def open_run() -> tuple[ServedFolder, Model]:
        return (folder := folders.find(run_id)), using.model_of(folder)

    folder, model = await run_in_threadpool(
        open_run
    )  # as two dependencies, they would each wait for a thread
    is_json = request.headers.get("content-type", "").lower().startswith("application/json")
    if is_json and "filename" not in request.query_params:
        yield Sent(folder, model, await request.body(), filename, options)
    else:
        async with receiving(request, uploads, filename) as path:
            yield Sent(folder, model, path, filename, options)


Given = Annotated[Sent, Depends(_sent)]


def notes_header(notes: list[str]) -> dict[str, str]:
    shown = notes[:10]
    while len(header := json.dumps(shown)) > 2000:  # proxies refuse long headers
        shown.pop()
    return {"Evo-Notes": header}


def _as_records(frame: pd.DataFrame) -> bytes:
    names = unique_names(frame.columns)[0]
    cells = frame.to_numpy(object, copy=True)
    cells[pd.isna(cells)] = None
    records = [dict(zip(names, row, strict=True)) for row in cells.tolist()]
    return to_json(records, inf_nan_mode="null", fallback=str)
