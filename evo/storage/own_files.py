"""Which files belong to a run or a sweep, so that nothing else is written over them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from evo.storage.store import open_store

MARKS = ("run.json", "refit.json", "sweep.yaml")  # of a folder of ours
# What such a folder keeps. A user's own files may lie beside them.
KEPT = re.compile(
    r"(config|sweep)\.yaml|(run|refit|result|failures)\.json|model\.npz|(history|trials|results)\.csv"
    r"|(events|traits|asked|finished)\.jsonl|report\.html|summary\.(md|tex)|critical-difference-.*|\.lock|\.appended"
    r"|data|checkpoints|predictions|models|folders|finished|best|cells",
    re.IGNORECASE,
)
_OUR_BEGINNING = re.compile(rb'\{\s*"format": \d|format: \d')  # a user's own run.json has another


def owner_of(file: str | Path) -> str | None:
    """The folder of the run or sweep that keeps this path or URL for itself, if there is one."""
    if "://" not in str(file):
        path = Path(os.path.realpath(file))
        parts = (part for part in (path, *path.parents) if KEPT.fullmatch(part.name))
        return next((str(part.parent) for part in parts if is_ours(part.parent)), None)
    folder, _, name = str(file).rpartition("/")
    while not folder.endswith(":/"):
        marks = (open_store(folder).read(mark) or b"" for mark in MARKS if KEPT.fullmatch(name))
        if any(map(_OUR_BEGINNING.match, marks)):
            return folder
        folder, _, name = folder.rpartition("/")
    return None


def is_ours(folder: Path) -> bool:
    """Whether a local folder is a run's or a sweep's."""
    for mark in MARKS:
        with suppress(OSError), (folder / mark).open("rb") as file:
            if _OUR_BEGINNING.match(file.read(40)):
                return True
    return False
