"""The drivers on one cluster tell each other how many CPUs they could use, in its key-value store.

Each works out the same shares from that, so nobody is in charge. An entry that stops changing is a dead
driver's; no two clocks are compared.
"""

import time
from contextlib import suppress
from itertools import count

import ray
from ray.exceptions import RayError
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from evo_workers.ray.head import CALL_TIMEOUT
from evo_workers.scheduling.sharing import fair_shares

NAMESPACE = b"evo-drivers-1"  # the number is the version of the entries' format: "wish beat"
SILENCE = 15.0  # seconds after which a driver counts as gone; one that was only busy signs in again


class Neighbours:
    def __init__(self) -> None:
        self._store = internal_kv_get_gcs_client()  # type: ignore[no-untyped-call]
        job = int.from_bytes(bytes.fromhex(ray.get_runtime_context().get_job_id()), "little")
        self._key, self._beats = b"%012d" % job, count()  # Ray numbers its jobs in order
        self._heard: dict[bytes, tuple[bytes, float]] = {}  # each entry, and when it last changed
        self._wishes = {self._key: 0}

    def __len__(self) -> int:
        return len(self._wishes) - 1

    @property
    def rank(self) -> int:
        """How many joined before this driver."""
        return sorted(self._wishes).index(self._key)

    @property
    def total_wish(self) -> int:
        return sum(self._wishes.values())

    def share(self, cpus: int) -> int:
        return fair_shares(cpus, [wish for _, wish in sorted(self._wishes.items())])[self.rank]

    def exchange(self, wish: int) -> None:
        with suppress(RayError):  # what was last heard holds
            entry = b"%d %d" % (wish, next(self._beats))
            self._store.internal_kv_put(self._key, entry, True, NAMESPACE, CALL_TIMEOUT)
            self._listen()
        self._wishes[self._key] = wish

    def leave(self) -> None:
        with suppress(RayError):
            self._remove(self._key)
            self._listen()
        self._wishes[self._key] = 0

    def _listen(self) -> None:
        keys = [key for key in self._store.internal_kv_keys(b"", NAMESPACE, CALL_TIMEOUT) if key != self._key]
        entries = self._store.internal_kv_multi_get(keys, NAMESPACE, CALL_TIMEOUT) if keys else {}
        now, heard = time.monotonic(), {}
        for key, entry in entries.items():
            last, since = self._heard.get(key, (None, now))
            if entry == last and now - since > SILENCE:
                self._remove(key)
            else:
                heard[key] = (entry, since if entry == last else now)
        self._heard = heard
        self._wishes = {key: int(entry.split()[0]) for key, (entry, _) in heard.items()}

    def _remove(self, key: bytes) -> None:
        self._store.internal_kv_del(key, False, NAMESPACE, CALL_TIMEOUT)
