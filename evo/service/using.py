"""A finished run's model at work on a user's file."""

import io
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import pandas as pd

from evo.running.folder import MODEL, REMAKE
from evo.running.model_file import model_from_bytes
from evo.service import archives, limits
from evo.service.folders import ServedFolder, finite
from evo.service.limits import RefusedError
from evo.service.schemas import Heading, Measure, Use
from evo.service.tables import reading, sheets_of, within_limit
from evo.service.uploads import PICTURES
from evo_core.data.output import to_csv
from evo_core.errors import UserError
from evo_core.families.interface import Model
from evo_core.families.registry import find_family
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


@lru_cache(maxsize=2)
def _loaded(path: Path, changed_at: int) -> tuple[str, Model]:
    return model_from_bytes(path.read_bytes(), MODEL, REMAKE)


def uses_of(folder: ServedFolder) -> list[Use]:
    """The routes that can work with a run's model."""
    from evo.export import why_not

    try:
        family, model = _stored(folder)
    except UserError:  # it is damaged, or its family is not registered here
        return []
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
        "onnx": why_not(model) is None,
    }
    return [use for use, is_possible in can.items() if is_possible]


def method(model: Model, name: str) -> Any:
    if not hasattr(model, name):
        raise UserError(f"A model of this family has no `{name}`.")
    return getattr(model, name)


def measures(family: str, test: Mapping[str, float], baseline: Mapping[str, float]) -> list[Measure]:
    maximised, known = set[str](), finite(dict(baseline))
    with suppress(UserError):
        maximised = set(find_family(family).maximised)
    return [
        Measure(name=name, test=value, baseline=known.get(name), is_maximised=name in maximised)
        for name, value in finite(dict(test)).items()
    ]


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


def heading(model: Model, rows: pd.DataFrame, path: Path) -> Heading:
    names, schema = unique_names(rows.columns)[0], getattr(model, "schema", None)
    targets = {loose_name(column.name) for column in schema.targets} if schema else set()
    has_targets = bool(targets) and targets <= set(map(loose_name, names))
    return Heading(rows=len(rows), columns=names, has_targets=has_targets, sheets=sheets_of(str(path)))


def with_ids(answers: pd.DataFrame, rows: pd.DataFrame, ids: list[str]) -> pd.DataFrame:
    """The answers after those columns of their rows, spelt as they came."""
    names = unique_names(rows.columns)[0]
    chosen = rows.iloc[:, [names.index(name) for name in resolve(ids, names, "id")]]
    joined = pd.concat([chosen.reset_index(drop=True), answers.reset_index(drop=True)], axis=1)
    joined.attrs = answers.attrs
    return joined


def masks(model: Model, rows: pd.DataFrame) -> bytes:
    """A zip of what `evo predict --out` writes."""
    if not model.writes_files:
        raise UserError("Only a model of the family `crf` draws masks.")
    with TemporaryDirectory() as folder, ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("predictions.csv", to_csv(model.write_files(rows, Path(folder))))
        for path in sorted(Path(folder).rglob("*.*")):
            archive.write(path, path.relative_to(folder))
    return buffer.getvalue()
