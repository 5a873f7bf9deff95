"""The drivers on one cluster tell each other how many CPUs they could use, in its key-value store.

Each works out the same shares from that, so nobody is in charge. An entry that stops changing is a dead
driver's; no two clocks are compared.
"""

import time
from collections.abc import Sequence
from itertools import count

import ray

from evo_workers.ray import compat

NAMESPACE = b"evo-drivers-1"  # the number is the version of the entries' format: "wish beat [served]"
SILENCE = 15.0  # seconds after which a driver counts as gone; one that was only suspended signs in again


def fair_shares(cpus: int, wishes: Sequence[int]) -> list[int]:
    """Equal shares, but none above its wish. What does not divide evenly goes to the earliest."""
    shares = [0] * len(wishes)
    while cpus and (hungry := [k for k, wish in enumerate(wishes) if shares[k] < wish][:cpus]):
        for k in hungry:
            shares[k] += 1
        cpus -= len(hungry)
    return shares


class Neighbours:
    def __init__(self) -> None:
        job = int.from_bytes(bytes.fromhex(ray.get_runtime_context().get_job_id()), "little")
        self._key, self._beats = b"%012d" % job, count()  # Ray numbers its jobs in order
        self._heard: dict[bytes, tuple[bytes, float]] = {}  # each entry, and when it last changed
        self._wish = 0

    def __len__(self) -> int:
        return len(self._heard)

    @property
    def rank(self) -> int:
        """How many joined before this driver."""
        return sum(key < self._key for key in self._heard)

    @property
    def are_served(self) -> bool:
        """Whether every other driver has its share."""
        return all(entry.endswith(b"served") for entry, _ in self._heard.values())

    def share(self, cpus: int) -> int:
        wishes = [int(entry.split()[0]) for _, (entry, _) in sorted(self._heard.items())]
        wishes.insert(self.rank, self._wish)
        return fair_shares(cpus, wishes)[self.rank]

    def exchange(self, wish: int, is_served: bool) -> None:
        self._wish = wish
        own = b"%d %d%s" % (wish, next(self._beats), b" served" if is_served else b"")
        if (entries := compat.exchange(NAMESPACE, self._key, own)) is None:
            return  # what was last heard holds
        now, heard = time.monotonic(), {}
        for key, entry in entries.items():
            last, since = self._heard.get(key, (None, now))
            if entry == last and now - since > SILENCE:
                compat.exchange(NAMESPACE, key, None)
            else:
                heard[key] = (entry, since if entry == last else now)
        self._heard = heard

    def leave(self) -> None:
        compat.exchange(NAMESPACE, self._key, None)
