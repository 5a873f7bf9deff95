"""Cutting a request into batches: as few as will do, since each has a large fixed cost."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np


def batch_count(*, workers: int, idle: int, open_requests: int, uncut_requests: int) -> int:
    """Enough batches for a request's fair share of the workers, and to leave none idle."""
    return max(1, workers // open_requests, -(-idle // uncut_requests))


def cut(costs: Sequence[float], parts: int) -> list[range]:
    """Up to `parts` contiguous spans that cover the items, none empty, of near-equal cost."""
    count = len(costs)
    parts = min(parts, count)
    spent = np.concatenate([[0.0], np.cumsum(costs)])  # (items + 1,): the cost before each boundary
    if not 0 < spent[-1] < np.inf:
        spent = np.arange(count + 1.0)
    bounds = [0]
    for parts_left in range(parts, 1, -1):
        # Sharing out what is left, each time, keeps one huge item from starving the later spans.
        start = bounds[-1]
        goal = spent[start] + (spent[-1] - spent[start]) / parts_left
        stop = min(int(spent.searchsorted(goal)), count)
        if goal - spent[stop - 1] < spent[stop] - goal:
            stop -= 1
        bounds.append(min(max(stop, start + 1), count - parts_left + 1))
    return [range(start, stop) for start, stop in pairwise([*bounds, count])]
