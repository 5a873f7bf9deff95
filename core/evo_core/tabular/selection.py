"""Which trials make up the final model, with what weights and how many seeds each.

The model has two allowances: the work of fitting it, and the time that it takes to predict a row. A *price*
is a pair of shares of those.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evo_core.nn.neighbours import DIMENSIONS
from evo_core.randomness import stream
from evo_core.tabular.architecture import Architecture, Head
from evo_core.tabular.ensemble import weigh
from evo_core.tabular.plan import Plan
from evo_core.types import Floats, Indices

MOST_SEEDS = 6  # of one genome, at effort 1
MOST_EXTENSION = 5.0  # of the training of a member that the search saw only on a sample


class Choice(NamedTuple):
    kept: list[int]  # positions among the candidates; the best stays even without a weight, for `Model.best`
    weights: Floats
    seeds: list[int]


def choose(
    plan: Plan,
    candidates: Sequence[tuple[Architecture, Head]],
    predicted: Floats,
    truth: Floats | Indices,
    row_weights: Floats | None,
) -> Choice:
    """`candidates` come best first, and `predicted` (candidates, outputs, rows) is out of fold."""
    of_seed, of_head = np.array([_prices(plan, *candidate) for candidate in candidates]).swapaxes(0, 1)
    prices, most = of_seed + of_head, plan.settings.ensemble
    weights, offered = np.zeros(len(prices)), np.arange(len(prices) if most > 1 else 1)
    while True:  # weigh the candidates, drop those that bring least for their price, and weigh the rest again
        weights[:] = 0
        weights[offered] = weigh(
            predicted[offered], truth, stream(plan.dataset.seed, "ensemble"), row_weights
        )
        offered = _affordable(weights, prices, most)
        if len(offered) == np.count_nonzero(weights):
            break
    kept, spent = [0, *(np.flatnonzero(weights[1:]) + 1).tolist()], prices[weights > 0].sum(axis=0)
    most_seeds = 1 if plan.sample else MOST_SEEDS * max(1, plan.dataset.effort) ** 0.5
    is_random = [plan.learners[candidates[at][0].learner].is_random for at in kept]
    return Choice(kept, weights[kept], _seeds(weights[kept] * is_random, of_seed[kept], spent, most_seeds))


def extension(plan: Plan, members: Sequence[tuple[Architecture, Head]]) -> float:
    """What the members' training may be multiplied by, as long as that helps, if the search saw a sample."""
    spent = sum(_prices(plan, *member)[0, 0] for member in members)
    return float(np.clip(1.5 / spent, 1, MOST_EXTENSION)) if plan.sample else 1.0


def _prices(plan: Plan, architecture: Architecture, head: Head) -> Floats:
    """(2, 2): of each seed, and of the head."""
    rows, growth = len(plan.dataset), plan.growth(architecture)
    seed = [head.stage * plan.seconds(architecture, rows), head.stage * plan.prediction_seconds(architecture)]
    look_up = [0, (head.layer is not None) * (5e-6 + rows * (0.03 * DIMENSIONS + 0.25) * 2e-10)]
    return np.asarray(np.divide([seed, look_up], [plan.final_allowance * growth, plan.prediction_allowance]))


def _affordable(weights: Floats, prices: Floats, most: int) -> Indices:
    staying = [int(weights.argmax())]
    for at in np.argsort(-weights / prices.max(axis=1) ** 0.5, kind="stable").tolist():
        trying = sorted({*staying, at})
        if weights[at] and (prices[trying].sum(axis=0) <= 1).all() and len({0, *trying}) <= most:
            staying = trying
    return np.array(staying)


def _seeds(weights: Floats, prices: Floats, spent: Floats, most: float) -> list[int]:
    """A further seed goes where it takes the most variance out of the average, for its price."""
    counts = np.ones(len(weights))
    while True:
        fits = (spent + prices <= 1).all(axis=1) & (counts < most)
        gains = fits * np.square(weights) / (counts * (counts + 1)) / prices.max(axis=1)
        if not gains.any():
            return [int(count) for count in counts]
        counts[gains.argmax()] += 1
        spent = spent + prices[gains.argmax()]
