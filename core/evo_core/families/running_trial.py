"""What an objective sees of its trial, and how the trial's folder travels."""

import io
import math
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from evo_core.bundle import Bundle
from evo_core.errors import UserError

Logged = float | int | bool | str | None


class RunningTrial:
    """What an objective gets for its parameter `trial`.

    Args:
        budget: What to have spent by the end of this call, such as 9 epochs, counted from the very start.
        start: The budget already spent on what `folder` holds. It is 0 if the folder is empty.
        seed: For all of the objective's randomness. A trial that goes on from another has that one's seed.
        files: What `folder` begins with.
    """

    def __init__(self, budget: float, start: float, seed: int, files: Bundle | None = None) -> None:
        self.budget: Any = budget  # an int if `max_budget` is one
        self.start: Any = start
        self.seed = seed
        self._files = files
        self._logged: dict[str, Logged] = {}
        self._constraints: dict[str, float] = {}
        self._temporary: TemporaryDirectory[str] | None = None

    @property
    def folder(self) -> Path:
        """A local folder for checkpoints and artifacts. A trial that goes on from this one gets a copy."""
        if self._temporary is None:
            self._temporary = TemporaryDirectory(prefix="evo-trial-", ignore_cleanup_errors=True)
            if self._files:
                unpack(self._files, Path(self._temporary.name))
        return Path(self._temporary.name)

    def log(self, **values: Logged) -> None:
        """Add columns to the table of trials. Of several values for one name, the last counts.

        Args:
            **values: Numbers, truth values or text, by the column's name.
        """
        self._logged |= checked_log(values)

    def constrain(self, **values: float) -> None:
        """Report measured constraints. They steer the search, and only a trial that meets all can be best.

        Args:
            **values: By name, how far each is exceeded, such as `latency=milliseconds - 20`. It is met at 0
                or below.
        """
        self._constraints |= checked_constraints(values)

    def _report(self) -> Bundle:
        """What it has recorded, and its folder's files."""
        files = pack(self.folder) if self._temporary else self._files
        return Bundle(
            {"logged": self._logged, "constraints": self._constraints}, files.arrays if files else {}
        )

    def _close(self) -> None:
        if self._temporary:
            self._temporary.cleanup()


def checked_log(values: dict[str, Any]) -> dict[str, Logged]:
    """Return values to log as plain Python ones."""
    plain = {_checked_name(name): _plain(value) for name, value in values.items()}
    for name, value in plain.items():
        if not isinstance(value, Logged):
            raise UserError(f"Log a number, a truth value or text as {name!r}, not {value!r:.60}.")
    return plain


def checked_constraints(values: dict[str, Any]) -> dict[str, float]:
    """Return constraints as floats."""
    plain = {_checked_name(name): _plain(value) for name, value in values.items()}
    for name, value in plain.items():
        # True could mean "met" as well as "broken".
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise UserError(
                f"The constraint {name!r} must be a number, met at 0 or below, not {value!r:.60}."
            )
    return {name: 0.0 if value == -math.inf else float(value) for name, value in plain.items()}


def pack(folder: Path) -> Bundle | None:
    """Return a folder's content, with links as what they point to, or None if it is empty."""
    if not (entries := sorted(folder.iterdir()) if folder.is_dir() else []):
        return None
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", dereference=True) as archive:
        for entry in entries:
            archive.add(entry, entry.name)
    return Bundle({}, {"tar": np.frombuffer(buffer.getbuffer(), np.uint8)})


def unpack(files: Bundle, folder: Path) -> None:
    """Write what `pack` gave into a folder, and nowhere else."""
    with tarfile.open(fileobj=io.BytesIO(files.arrays["tar"].data)) as archive:
        archive.extractall(folder, filter="data")


def _plain(value: Any) -> Any:
    """A NumPy or PyTorch scalar as Python's."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _checked_name(name: str) -> str:
    if not (name and name.isprintable()):
        raise UserError(f"A column cannot be called {name!r}.")
    return name
