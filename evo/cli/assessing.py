"""The commands between a search and a decision, and after it: evaluate, explain, drift and refit."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evo.cli import options, using

if TYPE_CHECKING:
    from evo_core.tabular.model import TableModel

MOST_REASONS = 5


def evaluate(
    model: using.ModelPath,
    data: Annotated[str, Argument(metavar="DATA", help="Rows with their targets; - for stdin.")],
    as_json: options.AsJson = False,
    encoding: options.Encoding = None,
    assignments: options.Assignments = None,
) -> None:
    """Score a model on labelled rows that it has not learned from."""
    from evo.cli.endings import plain_endings
    from evo.cli.summaries import show_scores
    from evo.running.folder import MODEL, RunFolder
    from evo.running.unseen import scores_on_unseen
    from evo.storage.store import open_store

    with plain_endings():
        opened = _table_model(model, "evaluate")
        table = opened.read(data, using.read_options(encoding, assignments))
        run = model.removesuffix(f"/{MODEL}") if model != MODEL else "."
        sections = scores_on_unseen(RunFolder(open_store(run)), opened, table, data)
    if as_json:
        print(json.dumps({name: sections[name] for name in ("test", "baseline")}, indent=2))
    else:
        show_scores(sections, "row")


def explain(
    model: using.ModelPath,
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help="Rows to explain; - for stdin.", show_default=False)
    ] = None,
    out: using.OutFile = None,
    id_column: using.IdColumn = None,
    output: Annotated[
        str | None, Option("--for", metavar="NAME", help="The class or the target to explain.")
    ] = None,
    background: Annotated[
        str | None, Option(metavar="FILE", help="Rows to compare with, in place of the model's typical ones.")
    ] = None,
    top: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Print each row's N most telling columns in words, even to a pipe."),
    ] = None,
    encoding: options.Encoding = None,
    assignments: options.Assignments = None,
) -> None:
    """Tell each column's importance or, with DATA, what moved each row's prediction.

    A terminal gets the few columns that moved a row most. A file or a pipe gets all of them, as CSV.
    """
    from evo.cli.endings import plain_endings
    from evo.cli.outputs import check_csv, write_csv
    from evo.cli.terminal import say, show
    from evo_core.errors import UserError

    with plain_endings():
        check_csv(out, model, data, background)
        if top and out:
            raise UserError("--top prints words, and --out writes all columns as CSV. Give one of them.")
        opened = _table_model(model, "explain")
        if data is None:
            if id_column or output or background or top:
                raise UserError("--id, --for, --background and --top go with rows to explain. Name a table.")
            write_csv(opened.importances().reset_index(), out)
            return
        how = using.read_options(encoding, assignments)
        table = opened.read(data, how)
        ids = using.id_columns(table, id_column)
        explained = opened.explain(
            table, output, None if background is None else opened.read(background, how)
        )
        if top or (out is None and sys.stdout.isatty()):
            labels = [f"{name} {cell}" for name, cells in ids.items() for cell in cells]
            for at, reason in enumerate(opened.reasons(table, explained, top or MOST_REASONS)):
                show(f"{labels[at] if labels else f'Row {at + 1}'}: {reason}\n")
            return
        say(f"Each row's numbers add up to {explained.attrs['explained']}.")
        write_csv(using.with_ids(explained, ids), out)


def drift(
    model: using.ModelPath,
    data: Annotated[str, Argument(metavar="DATA", help="New rows; - for stdin.")],
    as_json: options.AsJson = False,
    encoding: options.Encoding = None,
    assignments: options.Assignments = None,
) -> None:
    """Tell which columns of new data have moved since training."""
    from evo.cli.endings import plain_endings
    from evo.cli.terminal import show, show_table
    from evo_core.errors import counted

    with plain_endings():
        opened = _table_model(model, "drift")
        found = opened.drift(opened.read(data, using.read_options(encoding, assignments))).reset_index()
    if as_json:
        print(found.to_json(orient="records", indent=2, double_precision=15))
        return
    moved = found[found["drifted"]]
    verb = "have" if len(moved) > 1 else "has"
    show(f"{len(moved) or 'None'} of {counted(len(found), 'column')} {verb} drifted since training.")
    if len(moved):
        show()
        rows = zip(moved["column"], moved["distance"].map("{:.2f}".format), moved["change"], strict=True)
        show_table(["column", "distance (0 to 1)", "change"], rows)


def refit(
    folder: options.Folder,
    out: Annotated[str, Option(metavar="DIR", help="A new folder or s3:// address.", show_default=False)],
    data: Annotated[
        str | None, Option(metavar="PATH", help="Learn from this table, not from the run's own rows.")
    ] = None,
    encoding: options.Encoding = None,
    assignments: options.Assignments = None,
    backend: options.Backend = None,
    workers: options.Workers = None,
    address: options.Address = None,
) -> None:
    """Train a run's ensemble without searching again: on all its rows, test rows included, or on new data."""
    from evo.cli.endings import watching
    from evo.cli.summaries import show_run
    from evo.running.folder import RunFolder
    from evo.running.refit import Refit, refit_run
    from evo.storage.store import open_store
    from evo_core.errors import UserError

    execution = {"backend": backend, "workers": workers, "address": address}
    with watching(out, options.given(**execution)) as progress:
        reading = using.read_options(encoding, assignments).model_dump(mode="json", exclude_unset=True)
        if reading and data is None:
            raise UserError("--encoding and --set say how the table of --data is written. Name that table.")
        result = refit_run(Refit.of(folder, data, reading), RunFolder(open_store(out)), execution, progress)
    show_run(result, out)


def _table_model(location: str, command: str) -> "TableModel[Any]":
    from evo.model import open_model
    from evo_core.errors import UserError
    from evo_core.tabular.model import TableModel

    family, model, _ = open_model(location)
    if not isinstance(model, TableModel):
        raise UserError(
            f"`evo {command}` takes a model of a table's targets, not one of the family `{family}`."
        )
    return model
