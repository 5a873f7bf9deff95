"""A report gets passed around, so it quotes no cell, and names files without saying where they lie."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from evo.storage.store import Store
from evo_core.errors import quoted
from evo_core.plots import Listing

# Where a location begins: at the root, at home, on a drive, on a share, or at an address such as s3://.
ROOT = r"(?:~?/|[A-Za-z]:[\\/]|\\\\|[a-z][a-z0-9+]+://+)"
FOLDERS = re.compile(rf"(?<![^\s'\"`(=]){ROOT}(?:[^\s/\\'\"]+[/\\]+)+")
QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
BEFORE_A_NAME = re.compile(r"(?i)(column|target|sheet|called|method|parameter|did you mean) $")


def file_name(location: object) -> str:
    """The last part of a path or an address, without any query, which may be a signature."""
    text = str(location).partition("?")[0] if "://" in str(location) else str(location)
    return re.split(r"[/\\]", text.rstrip("/"))[-1]


def folder_name(store: Store) -> str:
    """Also of a folder that was given as `.` or `..`."""
    return Path(str(store)).resolve().name if file_name(store) in (".", "..") else file_name(store)


def without_paths(message: str, known: Iterable[object] = ()) -> str:
    """The `known` locations are found even where they hold spaces."""
    for location in filter(None, known):
        message = message.replace(str(location), file_name(location))
    return FOLDERS.sub("", message)


def without_cells(message: str, known: Collection[str] = ()) -> str:
    """Without whatever it quotes, unless that is `known` or is said to be a name."""
    names = set(map(quoted, known))

    def kept(found: re.Match[str]) -> str:
        is_name = found[0] in names or BEFORE_A_NAME.search(message[: found.start()])
        return found[0] if is_name else "'…'"

    return QUOTED.sub(kept, message)


def without_examples(reading: str) -> str:
    """How a column was read, without the categories that are given as examples."""
    return without_cells(re.sub(r"(; [\w ]+)?: ['\"].*", "", reading, flags=re.DOTALL))


def strings_in(config: BaseModel) -> set[str]:
    """The words of a config, which a report lists anyway."""
    events = yaml.parse(yaml.safe_dump(_without_locations(config.model_dump(mode="json"))))
    return {event.value for event in events if isinstance(event, yaml.ScalarEvent)}


def gist(message: str) -> str:
    """A message's first line, without folders or quoted cells."""
    line = without_cells(without_paths(message)).strip().partition("\n")[0]
    return line if len(line) <= 400 else f"{line[:200]} … {line[-200:]}"


def renamed(content: Any, names: Mapping[str, str]) -> Any:
    """A report's content with other names for its files, in whatever text they occur."""
    if isinstance(content, str):
        return re.sub("|".join(map(re.escape, names)), lambda found: names[found[0]], content)
    if isinstance(content, list | tuple):
        return [renamed(each, names) for each in content]
    if is_dataclass(content) and not isinstance(content, type):
        return replace(content, **{f.name: renamed(getattr(content, f.name), names) for f in fields(content)})
    return content


class _ListsOnOneLine(yaml.SafeDumper):
    def represent_sequence(
        self, tag: str, sequence: Any, flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)


def config_listing(name: str, config: BaseModel) -> Listing:
    """All the settings, without the folders of files or the address of a cluster."""
    settings = _without_locations(config.model_dump(mode="json"))
    text = yaml.dump(settings, Dumper=_ListsOnOneLine, sort_keys=False, allow_unicode=True, width=1000)
    return Listing(name, re.split(r"\n(?=\w+:\n)", text.strip()))


def _without_locations(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_locations(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_locations(each, key) for each in value]
    if not isinstance(value, str):
        return value
    if key == "address":
        return "(not shown)"
    return file_name(value) if key.endswith("source") or FOLDERS.match(value) else value
