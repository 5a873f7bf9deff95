"""A request on its way: the batches that are cut from it, and each attempt at a batch."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise
from typing import Any

import numpy as np

from evo_core.tasks import WorkerTask
from evo_workers.contract import Request
from evo_workers.runner import Done


@dataclass(eq=False)
class OpenRequest:
    request: Request
    results: dict[int, Done] = field(default_factory=dict)  # by the task's index
    unsent: deque[int] | None = None  # of independent tasks, the longest first
    failed_tasks: int = 0
    closed: bool = False


@dataclass(eq=False)
class Batch:
    source: OpenRequest
    indices: Sequence[int]  # of its tasks in the request
    suspect: bool = False  # it, or a batch that it was part of, has lost a worker
    task_strikes: int = 0  # workers that its one task has taken down
    build_strikes: int = 0  # workers that went down while building its trainer
    running: int = field(default=0, init=False)  # attempts under way
    lost_a_worker: bool = field(default=False, init=False)
    answered: bool = field(default=False, init=False)
    cost: float = field(init=False)

    def __post_init__(self) -> None:
        self.cost = float(sum(self.request.costs[index] for index in self.indices))

    @property
    def request(self) -> Request:
        return self.source.request

    @property
    def tasks(self) -> list[WorkerTask[Any]]:
        return [self.request.tasks[index] for index in self.indices]

    @property
    def wanted(self) -> bool:
        return not (self.answered or self.source.closed)


class Stage(Enum):
    """How far an attempt has come, which decides what its worker's death is blamed on."""

    PING = auto()  # the worker may have been dead already: nothing
    BUILD = auto()  # the workload
    RUN = auto()  # the tasks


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
    depends_on_machine: bool = False  # a limit of time or memory


def batch_count(*, workers: int, idle: int, open_requests: int, uncut_requests: int) -> int:
    """As few stacked batches as give a request its share of the workers and leave none idle."""
    return max(1, workers // open_requests, -(-idle // uncut_requests))


def cut(costs: Sequence[float], parts: int) -> list[range]:
    """Up to `parts` contiguous spans that cover the tasks, none empty, of near-equal cost."""
    count = len(costs)
    parts = min(parts, count)
    spent = np.concatenate([[0.0], np.cumsum(costs)])  # (tasks + 1,): the cost before each boundary
    if not 0 < spent[-1] < np.inf:
        spent = np.arange(count + 1.0)
    bounds = [0]
    for parts_left in range(parts, 1, -1):
        # Sharing out what is left, each time, keeps one huge task from starving the later spans.
        start = bounds[-1]
        goal = spent[start] + (spent[-1] - spent[start]) / parts_left
        stop = min(int(spent.searchsorted(goal)), count)
        if goal - spent[stop - 1] < spent[stop] - goal:
            stop -= 1
        bounds.append(min(max(stop, start + 1), count - parts_left + 1))
    return [range(start, stop) for start, stop in pairwise([*bounds, count])]
