"""Deleted runs. Each waits whole in a folder of its own, so that it can be restored for a while."""

import secrets
import shutil
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from evo.service import limits
from evo.service.limits import RefusedError
from evo.service.schemas import Deleted
from evo.storage.formats import FORMAT
from evo.storage.records import read_record, write_record
from evo.storage.store import open_store
from evo_core.errors import UserError
from evo_core.types import Record

LABEL, RUN = "deleted.json", "run"
_moving = threading.Lock()


class _Label(Record):
    format: int = FORMAT
    deleted: Deleted


class Trash:
    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, root / ".deleted"

    def all(self) -> list[Deleted]:
        """The latest first."""
        found = []
        for path in self._folder.glob(f"*/{LABEL}"):
            with suppress(UserError):  # a later version's, which is not ours to erase
                if label := read_record(open_store(path.parent), LABEL, _Label, ""):
                    found.append(label.deleted.model_copy(update={"id": path.parent.name}))
        return sorted(found, key=lambda deleted: deleted.until, reverse=True)

    def put(self, path: Path, name: str) -> None:
        """The run leaves the list at once and whole. Of a link to a run, only the link goes."""
        until = datetime.now(UTC) + timedelta(days=limits.DELETED_DAYS)
        deleted = Deleted(id=secrets.token_hex(8), run_id=path.name, name=name, until=until)
        with _moving:
            write_record(open_store(place := self._folder / deleted.id), LABEL, _Label(deleted=deleted))
            try:
                path.rename(place / RUN)
            except OSError:
                shutil.rmtree(place)
                raise

    def restore(self, deleted_id: str) -> str:
        """Returns the run's id, which is a new one if another run has taken the old."""
        with _moving:
            deleted = self._find(deleted_id)
            target = self._root / deleted.run_id
            if target.exists() or target.is_symlink():
                target = self._root / f"{deleted.run_id[:50]}-{deleted.id}"
            (self._folder / deleted.id / RUN).rename(target)
            shutil.rmtree(self._folder / deleted.id)
        return target.name

    def erase(self, deleted_id: str) -> None:
        with _moving:
            shutil.rmtree(self._folder / self._find(deleted_id).id)

    def erase_expired(self) -> None:
        for deleted in self.all():
            if deleted.until < datetime.now(UTC):
                self.erase(deleted.id)

    def _find(self, deleted_id: str) -> Deleted:
        """By comparing names, so that an id is never taken for a path."""
        for deleted in self.all():
            if deleted.id == deleted_id:
                return deleted
        raise RefusedError(404, "That run has been restored, or erased for good.")
