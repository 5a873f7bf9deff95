"""Tables from OpenML, by way of their ARFF files."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import Request, urlopen

import pandas as pd

from evo_core.errors import UserError
from evo_core.io.arff import read_arff
from evo_core.io.cells import Origin
from evo_core.io.limits import copy_within_limit
from evo_core.io.names import find_name
from evo_core.io.settings import ReadOptions

API = "https://www.openml.org/api/v1/json/data"
TIMEOUT = 60  # seconds without an answer


def fetch_openml(name: str, seed: int, targets: Sequence[str]) -> pd.DataFrame:
    """A table by its number, without the columns that OpenML marks as ignored, unless they are targets."""
    if not name.isdecimal():
        raise UserError(f"OpenML tables go by number, as in openml:37, not by {name!r}.")
    try:
        folder = _downloaded(int(name))
        about = _description(folder)
        frame = read_arff(folder / "table.arff", ReadOptions(), None)
    except UserError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zlib.error, HTTPException) as error:
        raise UserError(
            f"Could not fetch table {name} from OpenML: {error}. "
            "Check the number and the connection, or download the file and give its path."
        ) from None
    names = list(frame.columns)
    usual = _columns(about.get("default_target_attribute"), names)
    hidden = _columns(about.get("ignore_attribute"), names) + _columns(about.get("row_id_attribute"), names)
    wanted = {*usual, *(find_name(target, names) for target in targets)}
    shown = frame.drop(columns=[column for column in hidden if column not in wanted])
    return Origin.of(frame).stamp(shown, targets=tuple(usual), untyped=False)


def _downloaded(number: int) -> Path:
    """The folder with a table and its description. It is whole, or it is not there."""
    from sklearn.datasets import get_data_home

    folder = Path(get_data_home()) / f"openml-{number}"
    if folder.exists():
        return folder
    with TemporaryDirectory(dir=folder.parent) as temporary:
        (draft := Path(temporary) / "draft").mkdir()
        _download(f"{API}/{number}", draft / "about.json")
        about = _description(draft)
        _download(about["url"], draft / "table.arff")
        with (draft / "table.arff").open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        if digest != about.get("md5_checksum", digest):
            raise ValueError("the file came damaged")
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # else another process was faster
                raise
    return folder


def _download(url: str, path: Path) -> None:
    if not url.startswith(("https://", "http://")):
        raise ValueError(f"{url!r} is no web address")
    with urlopen(Request(url, headers={"Accept-Encoding": "gzip"}), timeout=TIMEOUT) as reply:
        stream: Any = gzip.GzipFile(fileobj=reply) if reply.headers["Content-Encoding"] == "gzip" else reply
        copy_within_limit(stream, path)


def _description(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "about.json").read_bytes())["data_set_description"])


def _columns(given: str | list[str] | None, names: list[str]) -> list[str]:
    """OpenML gives several names as a list or with commas between them, and some in quotes."""
    entries = [given] if isinstance(given, str) else given or []
    parts = [part for entry in entries for part in ([entry] if entry in names else entry.split(","))]
    return [name for part in parts if (name := find_name(part.strip(" \"'"), names))]
