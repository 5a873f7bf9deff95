"""One writer at a time where there are no locks.

A writer gets in by creating the next of a series of numbered claims. That write is conditional, so only one
of several newcomers succeeds, and whoever holds a lower number has lost. A claim's number is odd; a writer
that leaves creates the even one after it.

While it works, the holder keeps rewriting a small object, its heartbeat. A newcomer who finds an odd claim
watches that object. If it changes, its holder is alive; if not, the newcomer takes over.
"""

import secrets
import threading
import time
from contextlib import suppress
from typing import Self

from evo.storage.base import LOCK, BusyError, StorageError
from evo.storage.objects import ObjectFolder

BEAT = 1.5  # seconds between two renewals; Google's store allows one write to an object each second
SILENCE = 4 * BEAT  # after which a holder counts as dead
SETTLING = BEAT / 3  # for a store that ignores conditions: a rival's write arrives within it
CLAIMS = ".claims"


class Lease:
    def __init__(self, objects: ObjectFolder, *, is_nested: bool = False) -> None:
        """A lease under another, as a cell's under its sweep's, is spared the waits that the outer had."""
        self._objects, self._is_nested = objects, is_nested
        self._token = secrets.token_hex(8).encode()
        self._claim = 0
        self._renewed, self._renewing = 0.0, threading.Lock()
        self._signed = 0.0  # when the last heartbeat had arrived
        self._is_lost = False
        self._ending = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        claims = self._claims()
        last = max(claims, default=0)
        if last % 2 and (not self._is_nested or self.seems_held()):
            self._outwait_holder(last)
        self._claim = last + 1 + last % 2
        self._objects.create(f"{CLAIMS}/{self._claim}", self._token)
        time.sleep(0 if self._is_nested else SETTLING)
        self._renewed = time.time()
        if not self._has_last_claim():
            raise BusyError(self._objects)
        self._sign()
        for claim in claims:
            self._objects.delete(f"{CLAIMS}/{claim}")
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._heart.join(2 * BEAT)  # a store that does not answer must not hold up Ctrl-C

    def confirm(self) -> None:
        """Raise if another writer has taken over, as it may during a long pause of this process."""
        # The wall clock, since the monotonic one stands still while the machine sleeps.
        if self._is_lost or abs(time.time() - self._renewed) > 2 * BEAT:
            self._renew()

    def seems_held(self) -> bool:
        """A quick guess that trusts the holder's clock."""
        with suppress(ValueError):
            return time.time() - float((self._objects.get(LOCK) or b"").rpartition(b" ")[2]) < SILENCE
        return False

    def _outwait_holder(self, last_claim: int) -> None:
        """No two clocks are compared."""
        seen, deadline = self._objects.get(LOCK), time.monotonic() + SILENCE
        while time.monotonic() < deadline:
            time.sleep(BEAT / 3)
            if (now := self._objects.get(LOCK)) not in (seen, None):
                raise BusyError(self._objects)
            if now is None and last_claim + 1 in self._claims():
                return  # the holder has left
            seen = now

    def _beat(self) -> None:
        while not self._ending.wait(BEAT):
            with suppress(StorageError, BusyError):  # `confirm` reports them to the writer
                self._renew()
        with suppress(StorageError):
            if self._has_last_claim():
                self._objects.delete(LOCK)
                self._objects.put(f"{CLAIMS}/{self._claim + 1}", b"")

    def _renew(self) -> None:
        with self._renewing:
            time.sleep(max(0.0, self._signed + 2 * BEAT / 3 - time.monotonic()))
            started = time.time()
            self._is_lost = self._is_lost or not self._has_last_claim()
            if self._is_lost:
                raise BusyError(self._objects)
            self._sign()
            self._renewed = started

    def _has_last_claim(self) -> bool:
        is_ours = self._objects.get(f"{CLAIMS}/{self._claim}") == self._token
        return is_ours and max(self._claims(), default=0) == self._claim

    def _claims(self) -> list[int]:
        return [int(name) for name in self._objects.names(CLAIMS) if name.isdecimal()]

    def _sign(self) -> None:
        self._objects.put(LOCK, b"%s %f" % (self._token, time.time()))
        self._signed = time.monotonic()
