"""A request on its way: its ticket, the batches cut from it, and each attempt at a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from evo_workers.contract import Request


@dataclass(eq=False)
class Ticket:
    """An open request and the results that have come in."""

    request: Request
    results: list[object]
    unanswered: int
    failed_items: int = 0
    closed: bool = False


@dataclass(eq=False)
class Batch:
    ticket: Ticket
    span: range
    suspect: bool = False  # it, or a batch that it was part of, has lost a worker
    item_strikes: int = 0  # workers that its one item has taken down
    build_strikes: int = 0  # workers that went down while building its trainer
    running: int = field(default=0, init=False)  # attempts under way
    lost_a_worker: bool = field(default=False, init=False)
    answered: bool = field(default=False, init=False)
    cost: float = field(init=False)

    def __post_init__(self) -> None:
        self.cost = float(sum(self.request.costs[self.span.start : self.span.stop]))

    @property
    def request(self) -> Request:
        return self.ticket.request

    @property
    def items(self) -> Sequence[str]:
        return self.request.items[self.span.start : self.span.stop]

    @property
    def wanted(self) -> bool:
        return not (self.answered or self.ticket.closed)


class Stage(Enum):
    """How far an attempt has come, which decides what its worker's death is blamed on."""

    PING = auto()  # the worker may have been dead already: nothing
    BUILD = auto()  # the workload
    RUN = auto()  # the items


@dataclass(eq=False)
class Attempt:
    batch: Batch
    stage: Stage
    since: float  # when the stage began
    warm: bool = True  # the worker has run this workload before, so it has its imports and caches
    unwanted_since: float | None = None
    checked_at: float | None = None  # when the worker was last checked for being frozen


@dataclass(frozen=True)
class Fault:
    reason: str  # completes "The worker ..."
    blameless: bool = False  # the node or the network failed, whatever the worker was doing
