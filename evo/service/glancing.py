"""A quick look at a finished run or sweep, for the list. `evo status` checks every file, and is slow."""

import csv
import io
import re
from collections import Counter

import yaml

from evo.config.documents import Document, merged, parse_document
from evo.running.folder import CONFIG
from evo.running.inspection import RunStatus
from evo.running.journals import Journals
from evo.search.result import RunResult
from evo.storage.store import Store
from evo.sweep.folder import RESULTS, SweepFolder
from evo.sweep.status import SweepStatus

FAULTS = ("worker_lost", "worker_hung", "item_failed")
_SECTION = re.compile(rb"^(?:family|data|search):.*\n(?:(?: .*)?\n)*", re.MULTILINE)
_ENTRY = re.compile(rb"^(?:\w+|  (?:source|method|generations)):.*\n(?:(?:   .*)?\n)*", re.MULTILINE)


def outline(config: bytes) -> Document:
    """The few settings of a stored config that the list needs. Parsing all would take most of its time."""
    try:
        entries = _ENTRY.findall(b"".join(_SECTION.findall(config)))
        found = yaml.load(b"".join(entries), yaml.CSafeLoader)
    except yaml.YAMLError:  # somebody has laid it out anew
        found = parse_document(config, CONFIG)
    return merged({"family": "causal", "data": {}, "search": {}}, found or {})


def finished_run(
    store: Store, document: Document, result: RunResult, checkpoints: list[str]
) -> RunStatus | None:
    """None if the run may have gone on, or may be meant to, since it wrote this result."""
    planned = 1 if document["search"].get("method") == "none" else document["search"].get("generations")
    newest = max(checkpoints, default="").partition(".")[0]
    is_last = newest.isdecimal() and int(newest) == result.generations
    is_over = planned == result.generations or result.stopped_by not in (None, "generations")
    if not (is_last and is_over):
        return None
    kinds = Counter(event["kind"] for event in Journals(store).events())
    return RunStatus(
        family=document["family"],
        state="finished",
        generation=result.generations,
        generations=planned,
        evaluations=result.evaluations,
        best_fitness=result.best.fitness,
        test=result.test,
        holdouts=result.details.get("holdouts"),
        in_use=result.in_use,
        stopped_by=result.stopped_by or "generations",
        faults={kind: kinds[kind] for kind in FAULTS if kinds[kind]},
        warnings=[],
    )


def finished_sweep(store: Store) -> SweepStatus | None:
    """None unless every cell of its results has ended."""
    states = Counter(
        row["status"] for row in csv.DictReader(io.StringIO((store.read(RESULTS) or b"").decode()))
    )
    if not states or states["pending"]:
        return None
    failed = SweepFolder(store).failures()
    return SweepStatus(state="finished", cells=states.total(), finished=states["finished"], failed=failed)
