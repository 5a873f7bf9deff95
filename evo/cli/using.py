"""The commands that read a run: status, predict, impute and report. None of them starts Ray."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import evo
from evo.cli import options
from evo_core.errors import number

if TYPE_CHECKING:
    import pandas as pd

    from evo_core.families.interface import Model
    from evo_core.io.settings import ReadOptions

ModelPath = Annotated[
    str, Argument(metavar="MODEL", help="A run's folder, or a model file.", show_default=False)
]
IdColumn = Annotated[str | None, Option("--id", metavar="COL", help="Copy this column to the output.")]
Table = Annotated[str, Argument(metavar="DATA", help="A table with the run's columns; - for stdin.")]
OutFile = Annotated[Path | None, Option(metavar="FILE", help="Write the CSV here, not to stdout.")]


def status(
    folder: Annotated[str, Argument(metavar="DIR", help="A run's or a sweep's folder.")],
    as_json: options.AsJson = False,
) -> None:
    """Tell how far a run or a sweep has come."""
    from evo.cli.endings import plain_endings
    from evo.cli.summaries import ENDINGS, holdout_name, holdouts_in
    from evo.cli.terminal import say, show
    from evo.sweep.status import SweepStatus

    with plain_endings():
        found = evo.status(folder)
    if as_json:
        print(json.dumps(json.loads(found.model_dump_json()), indent=2))  # in ASCII, for any console
    elif isinstance(found, SweepStatus):
        show(f"{found.state}: {found.finished} of {found.cells} cells finished, {len(found.failed)} failed")
        for name, cause in found.failed.items():
            show(f"  {name}: {cause.splitlines()[0]}")
    else:
        for warning in found.warnings:
            say(f"Warning: {warning}")
        of = f" of {found.generations}" if found.generations else ""
        show(f"{found.state}: generation {found.generation}{of}, {found.evaluations} trials")
        if found.stopped_by:
            show(ENDINGS[found.stopped_by])
        if found.best_fitness is not None:
            show(f"best fitness: {found.best_fitness:.5g}")
        if found.in_use:
            show(found.in_use.reason)
        scores = [(f"test on {holdout_name(each)}", each["test"]) for each in holdouts_in(found.holdouts)]
        for label, counts in (("test", found.test), *scores, ("faults survived", found.faults)):
            if counts:
                show(f"{label}: " + ", ".join(f"{name} {number(value)}" for name, value in counts.items()))


def predict(
    folder: ModelPath,
    data: Annotated[
        str, Argument(metavar="DATA", help="New data, like what the run learned from; - for stdin.")
    ],
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="A file for the CSV, in place of stdout. For images, a new folder."),
    ] = None,
    id_column: IdColumn = None,
    coverage: Annotated[
        float | None,
        Option(metavar="0.9", help="Add intervals, or sets of classes, that hold this share of the truth."),
    ] = None,
    best: Annotated[bool, Option("--best", help="Use the best single network, not the ensemble.")] = False,
    encoding: options.Encoding = None,
    assignments: options.Assignments = None,
) -> None:
    """Predict each row or image. A table gets a column per target, then p_<class> columns."""
    from evo.cli.endings import plain_endings
    from evo.cli.outputs import check_csv, new_folder, write_csv

    with plain_endings():
        check_csv(out, folder, data)
        model = opened_model(folder).best() if best else opened_model(folder)
        table = model.read(data, read_options(encoding, assignments))
        ids = id_columns(table, id_column)
        if coverage is not None:
            predictions = _with_uncertainty(model, table, coverage)
        elif model.writes_files and out is not None:
            predictions, out = model.write_files(table, new_folder(out)), out / "predictions.csv"
        else:
            predictions = model.predict(table)
        write_csv(with_ids(predictions, ids), out)


def impute(
    folder: ModelPath,
    data: Table,
    out: OutFile = None,
    draws: Annotated[
        int | None, Option(metavar="N", help="Multiple imputation: N plausible tables, one below the other.")
    ] = None,
    encoding: options.Encoding = None,
    assignments: options.Assignments = None,
) -> None:
    """Fill a table's missing values, and leave the known ones as they are."""
    from evo.cli.endings import plain_endings
    from evo.cli.outputs import check_csv, write_csv

    with plain_endings():
        check_csv(out, folder, data)
        model = opened_model(folder)
        table = model.read(data, read_options(encoding, assignments))
        write_csv(model.impute(table) if draws is None else _drawn(model, table, draws), out)


def _drawn(model: "Model", table: "pd.DataFrame", draws: int) -> "pd.DataFrame":
    import pandas as pd

    from evo_core.errors import UserError
    from evo_core.tabular.imputing import ImputingModel

    if not isinstance(model, ImputingModel):
        raise UserError("--draws takes a model of the family `causal`.")
    tables = model.impute_multiple(table, draws)
    for draw, each in enumerate(tables, 1):
        each.insert(0, "draw", draw, allow_duplicates=True)
    return pd.concat(tables)


def report(
    folder: Annotated[str, Argument(metavar="DIR", help="A run's or a sweep's folder.")],
    with_rows: Annotated[
        bool,
        Option(
            "--with-rows",
            help="Also draw single test rows and images. Share it only with those who may see the data.",
        ),
    ] = False,
) -> None:
    """Write DIR/report.html: one page that opens offline."""
    from evo.cli.endings import plain_endings
    from evo.cli.terminal import show
    from evo.report import render_report
    from evo.storage.store import open_store

    with plain_endings():
        store = open_store(folder)
        store.write("report.html", render_report(store, with_rows=with_rows).encode())
    show(f"{store}/report.html")


def opened_model(folder: str) -> "Model":
    """Return the model of a run's `folder`, or of a file."""
    from evo.model import open_model

    return open_model(folder).model


def _with_uncertainty(model: "Model", table: "pd.DataFrame", coverage: float) -> "pd.DataFrame":
    import warnings

    from evo_core.errors import DataWarning, UserError
    from evo_core.tabular.model import TableModel

    if not isinstance(model, TableModel):
        raise UserError("--coverage takes a model of the family `causal` or `carving`.")
    more = (model.predict_set if model.encoded.classes else model.predict_interval)(table, coverage)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # they have just been given
        predictions = model.predict(table)
    for name, cells in more.items():
        predictions.insert(predictions.shape[1], name, cells, allow_duplicates=True)
    return predictions


def id_columns(table: "pd.DataFrame", asked: str | None) -> dict[str, "pd.Series"]:
    """Return the column of `table` that was `asked` for with --id, if any, by its name."""
    from evo_core.io.names import resolve, unique_names

    names, _ = unique_names(table.columns)
    return {name: table.iloc[:, names.index(name)] for name in resolve(filter(None, [asked]), names, "--id")}


def with_ids(output: "pd.DataFrame", ids: dict[str, "pd.Series"]) -> "pd.DataFrame":
    """Return the `output` with the `ids` in front."""
    for name, cells in ids.items():
        output.insert(0, name, cells, allow_duplicates=True)
    return output


def read_options(encoding: str | None, assignments: list[str] | None) -> "ReadOptions":
    """Return how to read a file, from --encoding and --set."""
    from pydantic import ValidationError

    from evo.config.documents import explain, from_assignments, merged
    from evo_core.errors import UserError
    from evo_core.io.settings import ReadOptions

    document = merged(
        {"data": {}}, from_assignments(assignments or []), {"data": options.given(encoding=encoding)}
    )
    if set(document) != {"data"}:
        raise UserError("Here --set takes only how the file is written, such as data.decimal=,")
    try:
        return ReadOptions.model_validate(document["data"])
    except ValidationError as error:
        raise explain(error, ReadOptions, "data") from None
