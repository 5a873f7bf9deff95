"""A finished run's model at work on a user's file."""

import io
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import pandas as pd
from pydantic_core import from_json

from evo.running.folder import MODEL, REMAKE, RunFolder
from evo.running.model_file import model_from_bytes
from evo.service import archives, limits
from evo.service.folders import ServedFolder
from evo.service.limits import RefusedError
from evo.service.schemas import Drift, Heading, RowReason, Use
from evo.service.tables import reading, within_limit
from evo.service.uploads import PICTURES
from evo_core.data.output import to_csv
from evo_core.errors import UserError, counted
from evo_core.families.interface import Model
from evo_core.io.frames import Records, as_records
from evo_core.io.names import loose_name, resolve, unique_names
from evo_core.io.settings import ReadOptions
from evo_core.tabular.model import TableModel


def model_of(folder: ServedFolder) -> Model:
    """Only a stored one: the service itself trains nothing."""
    return _stored(folder)[1]


def _stored(folder: ServedFolder) -> tuple[str, Model]:
    try:
        return _loaded(path := folder.path / MODEL, path.stat().st_mtime_ns)
    except FileNotFoundError:
        raise RefusedError(409, "There is no model yet. A run has one once it has finished.") from None


@lru_cache(maxsize=4)
def _loaded(path: Path, changed_at: int) -> tuple[str, Model]:
    return model_from_bytes(path.read_bytes(), MODEL, REMAKE)


def offers_of(folder: ServedFolder) -> dict[str, Any]:
    """Of a run's details, the routes that can work with its model."""
    from evo.export import why_not

    try:
        family, model = _stored(folder)
    except UserError:  # it is damaged, or its family is not registered here
        return {}
    refusal = why_not(model)
    schema = getattr(model, "schema", None)
    predicts = schema is None or bool(schema.targets)
    abilities = model.abilities() if isinstance(model, TableModel) else []
    can: dict[Use, object] = {
        "predictions": predicts,
        "intervals": "predict_interval" in abilities or "predict_set" in abilities,
        "evaluation": "evaluate" in abilities,
        "explanations": "explain" in abilities,
        "imputations": family == "causal" or (family == "carving" and not predicts),
        "features": hasattr(model, "transform"),
        "masks": model.writes_files,
        "drift": "drift" in abilities,
        "onnx": refusal is None,
    }
    uses = [use for use, is_possible in can.items() if is_possible]
    return {"uses": uses, "onnx_refusal": refusal if isinstance(model, TableModel) and predicts else None}


def method(model: Model, name: str) -> Any:
    if not hasattr(model, name):
        raise UserError(f"A model of this family has no `{name}`.")
    return getattr(model, name)


@contextmanager
def rows_of(model: Model, path: Path, filename: str, options: ReadOptions) -> Iterator[pd.DataFrame]:
    """A received file as the model reads it. Images last as long as the block."""
    if not model.writes_files:
        with reading(str(path)):
            yield within_limit(model.read(str(path), options))
        return
    with TemporaryDirectory(dir=path.parent, prefix="unpacking-") as draft:
        (folder := Path(draft, f"images{archives.FOLDER}")).mkdir()
        if path.suffix in PICTURES:
            stem = re.sub(r"[^\w ()+-]", "_", PurePosixPath(filename).stem)[:50]
            shutil.copyfile(path, folder / f"{stem or 'image'}{path.suffix}")
        elif archives.holds_images(path, PICTURES):
            archives.unpack(path, folder)
        else:  # a table would name files on this machine
            raise RefusedError(409, "This model labels images. Send one, or a zip of them.")
        with reading(str(folder)):
            if any(each.name.casefold() == "labels.csv" for each in folder.iterdir()):
                archives.check_images(str(folder), options)
            rows = model.read(str(folder), options)
            limits.check_limit("The number of images", len(rows), limits.IMAGES)
            yield rows


def records_of(model: Model, text: bytes) -> Records:
    if model.writes_files:  # a record would name a file on this machine
        raise RefusedError(409, "This model labels images. Send one, or a zip of them.")
    try:
        records = from_json(text)
    except ValueError as error:
        raise UserError(f"The request is not valid JSON: {error}.") from None
    if not records or (records := as_records(records)) is None:
        raise UserError('Send one record or a list of them, such as [{"age": 41, "smoker": "no"}].')
    # In a table, each record has the keys of all.
    cells = len(records) * len(set().union(*records))
    limits.check_limit("The number of cells in the table", cells, limits.TABLE_CELLS)
    return records


def heading(model: Model, rows: pd.DataFrame, sheets: list[str]) -> Heading:
    names, schema, moved = unique_names(rows.columns)[0], getattr(model, "schema", None), None
    targets = {loose_name(column.name) for column in schema.targets} if schema else set()
    has_targets = bool(targets) and targets <= set(map(loose_name, names))
    with suppress(UserError):  # the model keeps no summaries, or predicting will tell what is wrong
        moved = drift(model, rows)
    return Heading(rows=len(rows), columns=names, has_targets=has_targets, sheets=sheets, drift=moved)


def drift(model: Model, rows: pd.DataFrame) -> list[Drift]:
    found = method(model, "drift")(rows).reset_index()[list(Drift.model_fields)]
    return [Drift(**record) for record in found.astype(object).where(found.notna(), None).to_dict("records")]


def reasons(
    model: Model, rows: pd.DataFrame, first: int, count: int, id_column: str | None
) -> list[RowReason]:
    if (some := rows.iloc[first - 1 : first - 1 + count]).empty:
        raise UserError(f"The table has only {counted(len(rows), 'row')}.")
    found = method(model, "reasons")(some, method(model, "explain")(some))
    ids = _columns(some, [id_column]).iloc[:, 0] if id_column else [None] * len(some)
    return [
        RowReason(row=first + at, id=None if pd.isna(name) or name == "" else str(name), **dict(reason))
        for at, (name, reason) in enumerate(zip(ids, found, strict=True))
    ]


def is_training_file(folder: ServedFolder, path: Path) -> bool:
    manifest = RunFolder(folder.store).manifest()
    with path.open("rb") as file:
        return manifest is not None and manifest.source_checksum == file_digest(file, "sha256").hexdigest()


def with_ids(answers: pd.DataFrame, rows: pd.DataFrame, ids: list[str]) -> pd.DataFrame:
    """The answers after those columns of their rows, spelt as they came. The answers keep their names."""
    chosen, taken = _columns(rows, ids).reset_index(drop=True), set(answers.columns)
    chosen.columns = pd.Index([f"{name} (given)" if name in taken else name for name in chosen.columns])
    joined = pd.concat([chosen, answers.reset_index(drop=True)], axis=1)
    joined.attrs = answers.attrs
    return joined


def _columns(rows: pd.DataFrame, asked: list[str]) -> pd.DataFrame:
    names = unique_names(rows.columns)[0]
    return rows.iloc[:, [names.index(name) for name in resolve(asked, names, "id")]]


def masks(model: Model, rows: pd.DataFrame) -> bytes:
    """A zip of what `evo predict --out` writes."""
    if not model.writes_files:
        raise UserError("Only a model of the family `crf` draws masks.")
    with TemporaryDirectory() as folder, ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("predictions.csv", to_csv(model.write_files(rows, Path(folder))))
        for path in sorted(Path(folder).rglob("*.*")):
            archive.write(path, path.relative_to(folder))
    return buffer.getvalue()
