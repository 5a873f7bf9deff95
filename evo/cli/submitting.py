"""What `evo submit` does and prints."""

import json
import sys
import time
from pathlib import Path
from typing import get_args

from evo.cli.terminal import note, say, show, show_table
from evo.config.documents import Document, merged, read_document
from evo.config.settings import anchored
from evo.service.client import Client, UnreachableError
from evo.service.schemas import ACTIVE, FileName
from evo.storage.store import open_store
from evo.sweep.config import SweepConfig
from evo_core.errors import UserError, number

POLL_EVERY = 0.5  # seconds


def compose(client: Client, source: str, data: str | None, settings: Document, flags: Document) -> Document:
    """The config to submit, with the files that it names uploaded."""
    if source.lower().endswith((".yaml", ".yml")):
        document = anchored(read_document(Path(source)), Path(source).parent)
    elif data is None:
        document = {"data": {"source": source}}
    else:
        raise UserError("--data goes with a config file. Give the table once, as the argument.")
    if "datasets" in document:
        if flags:
            raise UserError("Change a sweep's settings with --set, as in --set base.search.generations=10.")
        sweep = SweepConfig.load(Path(source), Path(data) if data else None, settings)
        document = sweep.model_dump(mode="json")
        sections = list(document["datasets"].values())
    else:
        document = merged(document, settings, flags, {"data": {"source": data}} if data else {})
        sections = [document.get("data")]
    for section in sections:
        if isinstance(section, dict) and isinstance(section.get("source"), str):
            section["source"] = client.source_for(section["source"])
    return document


def show_runs(client: Client) -> None:
    rows = [[run["id"], run["name"], run["state"], _progress(run)] for run in client.runs()]
    show_table(["id", "name", "state", "progress"], rows)


def summary(run: Document) -> str:
    return "  ".join(filter(None, [run["state"], _progress(run), run["message"]]))


def follow(client: Client, run_id: str) -> Document:
    """Tell of each change until the run ends. A restart of the service is waited out."""
    said = None
    while True:
        try:
            run = dict(client.get(run_id).json())
        except UnreachableError:
            line = f"Waiting for the service at {client.url}."
        else:
            if run["state"] not in ACTIVE:
                return run
            line = summary(run)
        if line != said:
            say(said := line)
        time.sleep(POLL_EVERY)


def download(client: Client, run: Document, out: Path) -> None:
    if run["progress"] is None:
        raise UserError("The run has not begun, so there is nothing to download.")
    store = open_store(out)
    if (out / "checkpoints").exists() or (out / "cells").exists():
        raise UserError(f"{out} holds a run of its own. Choose another --out.")
    names = [name for name in get_args(FileName) if name in run["files"]]
    for name in names:
        store.write(name, client.get(run["id"], f"files/{name}").content)
    store.write("report.html", client.get(run["id"], "report").content)
    say(f"In {out}: {', '.join([*names, 'report.html'])}")


def apply(client: Client, run_id: str, part: str, table: Path, settings: Document) -> None:
    if set(settings) - {"data"}:
        raise UserError("Here --set takes only how the file is written, such as data.decimal=,")
    response = client.apply(run_id, part, table, settings.get("data", {}))
    for text in json.loads(response.headers.get("Evo-Notes", "[]")):
        note(text)
    sys.stdout.buffer.write(response.content)


def show_log(client: Client, run_id: str) -> None:
    show(client.get(run_id, "log").text.rstrip("\n"))


def _progress(run: Document) -> str:
    if (progress := run["progress"]) is None:
        return ""
    if progress["kind"] == "sweep":
        failed = f", {len(progress['failed'])} failed" if progress["failed"] else ""
        return f"cell {progress['finished']}/{progress['cells']}{failed}"
    parts = [f"generation {progress['generation']}/{progress['generations']}"]
    if progress["best_fitness"] is not None:
        parts.append(f"best {progress['best_fitness']:.5g}")
    parts += [f"test {name} {number(value)}" for name, value in (progress["test"] or {}).items()]
    return "  ".join(parts)
