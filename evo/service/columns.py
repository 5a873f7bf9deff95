"""How a run would read a table, for a user to check and correct before it starts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import pandas as pd

from evo.config.documents import Document
from evo.config.settings import RunConfig, find_preset
from evo.running.start import prepare
from evo.service.admission import admit_run, check_family
from evo.service.archives import check_images
from evo.service.schemas import Column, Columns, Preview
from evo.service.tables import as_problem, read_table, reading, sheets_of, table_work
from evo.service.uploads import ARRAYS
from evo_core.data.columns import infer_column
from evo_core.data.inference import describe, infer_schema
from evo_core.data.schema import Schema
from evo_core.data.screening import reason_to_ignore
from evo_core.errors import UserError
from evo_core.io.cells import Origin, cells_at
from evo_core.io.names import find_name, unique_names
from evo_core.io.settings import Kind, ReadOptions, TableSettings
from evo_core.io.sources import default_targets, is_named
from evo_core.tabular.metrics import NAMES

NAMING_COLUMNS = ("target", "drop", "types", "weight", "actions", "condition", "group", "time")


@dataclass
class _Found:
    """What is known of a table so far. It outlasts an error."""

    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    meanings: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # why
    notes: Sequence[str] = ()
    schema: Schema | None = None

    def names(self) -> list[str]:
        return unique_names(self.frame.columns)[0]

    def columns(self) -> Columns:
        columns = [
            Column(
                name=name,
                understood_as=self.meanings.get(name),
                left_out_because=self.left_out.get(name),
                examples=_examples(self.frame.iloc[:200, at]),
            )
            for at, name in enumerate(self.names())
        ]
        target = [column.name for column in self.schema.targets] if self.schema else []
        return Columns(rows=len(self.frame), columns=columns, target=target, notes=list(self.notes))


def explain_columns(config: RunConfig) -> Columns:
    found, source = _Found(), str(config.data.source)
    if source.endswith(ARRAYS):
        raise UserError("Only a table has columns. Arrays are for the family `carving`.")
    with table_work(), reading(source):
        found.frame = _read(config)
        _infer(config, found)
    return found.columns()


def preview(document: Document, tables: Path) -> Preview:
    """It passes over the settings that do not apply, so that a form can keep them for another file."""
    check_family(document)
    preset = find_preset(document)
    kinds = {"data": preset.data, "split": preset.split, "model": preset.settings}
    given = {name: _known(document.get(name), kinds[name].model_fields) for name in ("data", "split")}
    chosen = {key: document[key] for key in ("family", "preset") if key in document}
    found, absent, problem, usable, sheets = _Found(), list[str](), None, dict[str, Kind](), list[str]()
    with table_work():
        try:
            config = admit_run(chosen | given, tables)
            with reading(source := str(config.data.source)):
                sheets = sheets_of(source)
                if source.endswith(ARRAYS):
                    given = {name: _fitted(section, [], absent) for name, section in given.items()}
                    found.notes = prepare(admit_run(chosen | given, tables)).notes
                else:
                    found.frame = _read(config)
                    given = {name: _fitted(section, found.names(), absent) for name, section in given.items()}
                    config = admit_run(chosen | given, tables)
                    try:
                        _infer(config, found, may_lack_actions=True)
                    finally:
                        usable = _kinds(config, found)
        except UserError as error:
            problem = as_problem(error)
    schema = found.schema
    classes = list(schema.targets[0].categories) if schema and schema.targets else []
    keys = {f"{name}.{key}" for name, kind in kinds.items() for key in kind.model_fields}
    return Preview(
        **dict(found.columns()),
        **given,
        problem=problem,
        absent=list(dict.fromkeys(absent)),
        accepted=sorted(keys - _inapplicable(schema, classes)),
        kinds=usable,
        classes=classes,
        metrics=list(NAMES[schema.task]) if schema and schema.targets else [],
        sheets=sheets,
    )


def _known(section: object, keys: Any) -> Document:
    return {key: value for key, value in section.items() if key in keys} if isinstance(section, dict) else {}


def _fitted(section: Document, names: Sequence[str], absent: list[str]) -> Document:
    """The section without the columns that are not among `names`, which go to `absent`."""

    def is_there(name: object) -> bool:
        if (found := find_name(str(name), names)) is None:
            absent.append(str(name))
        return found is not None

    fitted = {key: value for key, value in section.items() if key not in NAMING_COLUMNS}
    for key in filter(section.get, NAMING_COLUMNS):
        if isinstance(value := section[key], dict):
            fitted[key] = {name: each for name, each in value.items() if is_there(name)}
        elif isinstance(value, list):
            fitted[key] = list(filter(is_there, value))
        elif is_there(value):
            fitted[key] = value
    if section.get("target") and not fitted.get("target"):
        fitted.pop("task", None)
    return fitted


def _inapplicable(schema: Schema | None, classes: Sequence[str]) -> set[str]:
    keys = set() if len(classes) == 2 else {"model.threshold", "model.positive"}
    keys |= {"model.target_transform"} if classes else {"model.class_weight"}
    return keys | (set() if schema and schema.targets else {"model.metric"})


def _read(config: RunConfig) -> pd.DataFrame:
    source, options = str(config.data.source), cast(ReadOptions, config.data)
    if config.family != "crf":
        return read_table(source, options)
    from evo_core.families.crf.labels import read_listing

    check_images(source, options)
    return pd.DataFrame() if is_named(source) else read_listing(source, options).table


def _infer(config: RunConfig, found: _Found, *, may_lack_actions: bool = False) -> None:
    data: Any = config.data
    if config.family == "crf":
        return _infer_images(data, found)
    if not isinstance(data, TableSettings):
        if data.actions or data.condition or not may_lack_actions or is_named(data.source):
            prepared = prepare(config)
            found.meanings, found.notes = dict(prepared.columns), prepared.notes
            return None
        data = TableSettings(**data.model_dump(include=set(TableSettings.model_fields)))
    if not data.target and data.task != "completion":  # this works before a target is chosen, too
        data = data.model_copy(update={"target": default_targets(str(data.source), found.frame)})
    aside = [name for key in ("group", "time") if (name := getattr(config.split, key, None))]
    found.schema = infer_schema(
        found.frame, data, aside=aside, time=getattr(config.split, "time", None)
    ).schema
    found.meanings, found.notes = dict(describe(found.schema)), found.schema.notes
    return None


def _infer_images(data: Any, found: _Found) -> None:
    from evo_core.families.crf.labels import read_listing
    from evo_core.families.crf.preparation import read_collection

    if not is_named(data.source):
        collection = read_collection(read_listing(data.source, data), data)
        found.meanings = dict(collection.columns)
        found.notes = [f"Classes: {', '.join(collection.classes.names)}.", *collection.notes]


def _kinds(config: RunConfig, found: _Found) -> dict[str, Kind]:
    """Columns that the schema lacks are read one by one, so that one open question hides no other column."""
    if config.family == "crf":
        return {}
    data: Any = config.data
    kinds = {column.name: column.kind for column in found.schema.columns} if found.schema else {}
    origin, has_failed = Origin.of(found.frame), not found.meanings
    for at, name in enumerate(found.names()):
        if name not in kinds:
            try:
                cells = cells_at(found.frame, at, name, origin, data.missing)
                feature = infer_column(cells, data.types.get(name), data.not_missing)
            except UserError:
                kinds[name] = data.types.get(name, "numeric")
                found.meanings |= {name: "unclear"} if has_failed and name not in data.drop else {}
                continue
            if name not in data.drop and (reason := reason_to_ignore(feature, name in data.types)):
                found.left_out[name] = re.sub(r" \([^(]*`.*", "", reason)  # the notes give the advice
            if not reason_to_ignore(feature, chosen=True):
                kinds[name] = feature.column.kind
            if has_failed and name not in data.drop and not reason_to_ignore(feature, name in data.types):
                found.meanings |= dict(describe(Schema(features=(feature.column,))))
    return kinds


def _examples(cells: pd.Series) -> list[str]:
    texts = (f"{cell:.6g}" if isinstance(cell, float) else str(cell)[:40] for cell in cells.dropna())
    return list(dict.fromkeys(filter(None, texts)))[:3]
