"""Records as JSON files, each with its format's version."""

import json
from typing import TypeVar

from evo.storage.formats import check_format
from evo.storage.store import Store
from evo_core.errors import UserError
from evo_core.types import Record

R = TypeVar("R", bound=Record)


class DamagedError(UserError):
    """A stored file cannot be read."""


def write_record(store: Store, name: str, record: Record) -> None:
    """Write a record, whole or not at all."""
    store.write(name, record.model_dump_json(indent=2).encode() + b"\n")


def read_record(store: Store, name: str, record: type[R], advice: str) -> R | None:
    """Return a stored record, or None if there is no such file."""
    if (content := store.read(name)) is None:
        return None
    try:
        document = dict(json.loads(content))
        check_format(document.get("format"), f"{store}/{name}")
        return record.model_validate(document)
    except UserError:
        raise
    except (ValueError, TypeError):
        raise DamagedError(f"{store}/{name} is damaged. {advice}") from None
