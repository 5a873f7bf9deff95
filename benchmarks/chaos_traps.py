"""Faults that strike at an exact point: a driver in one of its writes, or an actor in the batch after it."""

import errno
import os
import signal
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import wraps
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from evo.running import fingerprint
from evo.storage import local, remote
from evo_core.bundle import Bundle
from evo_core.families.causal import CausalFamily
from evo_core.families.registry import FAMILIES

ACTOR_ACTIONS = ("die", "hog", "freeze", "dawdle", "stall")
HOARD = 4 << 30  # bytes that a hog takes at most
NOTES = "CHAOS_NOTES"
T = TypeVar("T")


@dataclass(frozen=True)
class Trap:
    """It springs at the driver's `nth` write or removal of a file whose name fits the pattern."""

    action: str  # a signal's name, "full_disk", "pause", or one of ACTOR_ACTIONS
    file: str = "*"
    nth: int = 1
    moment: Literal["before", "torn"] = "before"  # torn: half of the bytes are on the disk
    since: int = 0  # if given, counting starts at this generation's checkpoint

    @property
    def name(self) -> str:
        return f"{self.action}-{self.file.replace('*', '_')}-{self.nth}-{self.since}"


def at_checkpoint(action: str, generation: int) -> Trap:
    """The generation is in the history then, and has no checkpoint yet."""
    return Trap(action, _checkpoint(generation))


def _checkpoint(generation: int) -> str:
    return f"{generation:08d}.jsonl"


def install(traps: Sequence[Trap], notes: Path) -> None:
    """For a driver's own process."""
    seen: Counter[Trap] = Counter()
    passed: set[str] = set()
    put, is_full = local._put, False

    def pass_by(name: str, tear: Callable[[], None] = lambda: None) -> None:
        nonlocal is_full
        passed.add(name)
        counting = (trap for trap in traps if not trap.since or _checkpoint(trap.since) in passed)
        for trap in (trap for trap in counting if fnmatch(name, trap.file)):
            seen[trap] += 1
            if seen[trap] == trap.nth:
                if trap.moment == "torn":
                    tear()
                is_full |= trap.action == "full_disk"
                _spring(trap, notes)

    def trapped_put(path: Path, mode: str, content: bytes, durable: bool) -> None:
        name = path.name.removeprefix(".").removesuffix(".draft")
        pass_by(name, lambda: put(path, mode, content[: len(content) // 2], durable))
        if is_full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        put(path, mode, content, durable)

    def trapped(method: Callable[..., None]) -> Callable[..., None]:
        def call(store: object, name: str, *content: bytes, **options: bool) -> None:
            pass_by(name)
            method(store, name, *content, **options)

        return call

    local._put = trapped_put
    for store, method in (
        (local.LocalStore, "remove"),
        (remote.RemoteStore, "write"),
        (remote.RemoteStore, "append"),
    ):
        setattr(store, method, trapped(getattr(store, method)))
    if any(trap.action in ACTOR_ACTIONS for trap in traps):
        os.environ[NOTES] = str(notes)
        FAMILIES["causal"] = f"{__name__}:{TrappedFamily.__name__}"
    fingerprint.OURS = (*fingerprint.OURS, "benchmarks")  # or a resume with other traps would be refused


def _spring(trap: Trap, notes: Path) -> None:
    if trap.action in ACTOR_ACTIONS:
        (notes / f"{trap.name}.armed").touch()
        return
    (notes / trap.name).touch()
    if trap.action == "pause":
        while not (notes / f"{trap.name}.over").exists():
            time.sleep(0.01)
    elif trap.action.startswith("SIG"):
        signal.raise_signal(signal.Signals[trap.action])


class TrappedFamily(CausalFamily):
    """The causal family, with the very same results."""

    def __init__(self) -> None:
        super().__init__()
        self._notes = Path(os.environ[NOTES])

    def trainer(self, search: Bundle) -> Any:
        return _Trapped(super().trainer(search), self._notes)

    def cross_validation(self, search: Bundle) -> Any:
        return (folds := super().cross_validation(search)) and _Trapped(folds, self._notes)


@dataclass(frozen=True)
class _Trapped:
    """A trainer or a cross-validation. Whichever actor next finishes some training springs an armed trap."""

    inner: Any
    notes: Path

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.inner, name)
        if name not in ("score", "validate", "fit"):
            return member
        return wraps(member)(lambda *words, **options: unless_trapped(member(*words, **options), self.notes))


def unless_trapped(result: T, notes: Path) -> T:
    """Return an actor's result, unless it is the first to find an armed trap."""
    for armed in notes.glob("*.armed"):
        try:
            claim = armed.rename(armed.with_suffix(".claimed"))
        except FileNotFoundError:
            continue  # another actor was quicker
        claim.write_text(f"{os.getpid()} {os.getppid()}")
        claim.rename(claim.with_suffix(""))
        _misbehave(armed.name.partition("-")[0])
    return result


def _misbehave(action: str) -> None:
    if action in ("die", "freeze"):
        os.kill(os.getpid(), signal.SIGKILL if action == "die" else signal.SIGSTOP)
    hoard = []
    while action == "hog" and len(hoard) < HOARD >> 27:
        hoard.append(np.ones(1 << 27, np.uint8))
        time.sleep(0.05)  # Ray's memory monitor looks four times a second
    time.sleep(3 if action == "dawdle" else 600)
