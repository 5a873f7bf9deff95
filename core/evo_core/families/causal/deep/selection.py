"""Which trials make up the final model, with what weights and how many seeds each.

The model has two allowances: the work of fitting it, and the time that it takes to predict a row. A *price*
is a pair of shares of those.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evo_core.families.causal.deep.cost import Costs
from evo_core.families.causal.deep.estimator import Head
from evo_core.families.causal.deep.genome import Architecture
from evo_core.randomness import stream
from evo_core.tabular.ensemble import weigh
from evo_core.types import Floats, Indices

MOST_SEEDS = 6  # of one genome, at effort 1


class Choice(NamedTuple):
    kept: list[int]  # positions among the candidates; the best stays even without a weight, for `Model.best`
    weights: Floats
    seeds: list[int]


def choose(
    costs: Costs, candidates: Sequence[tuple[Architecture, Head]], predicted: Floats, truth: Floats | Indices
) -> Choice:
    """`candidates` come best first, and `predicted` (candidates, outputs, rows) is out of fold."""
    of_body, of_head = np.array([_prices(costs, *candidate) for candidate in candidates]).swapaxes(0, 1)
    prices = of_body + of_head
    weights = _affordable_weights(costs, prices, predicted, truth)
    kept = [0, *(np.flatnonzero(weights[1:]) + 1).tolist()]
    most = MOST_SEEDS * max(1, costs.dataset.effort) ** 0.5
    return Choice(
        kept, weights[kept], _seeds(weights[kept], of_body[kept], prices[weights > 0].sum(axis=0), most)
    )


def _prices(costs: Costs, genome: Architecture, head: Head) -> Floats:
    """(2, 2): of each body, and of the head."""
    body = [
        head.stage * costs.seconds(genome, len(costs.dataset.rows)),
        costs.prediction_seconds(genome, head.stage),
    ]
    look_up = [0, (head.layer is not None) * costs.neighbour_seconds()]
    return np.asarray(np.divide([body, look_up], [costs.final_allowance, costs.prediction_allowance]))


def _affordable_weights(costs: Costs, prices: Floats, predicted: Floats, truth: Floats | Indices) -> Floats:
    """Weigh the candidates, drop those that bring least for their price, and weigh the rest again."""
    most, weights = costs.dataset.settings.ensemble, np.zeros(len(prices))
    offered = np.arange(len(prices) if most > 1 else 1)
    while True:
        weights[:] = 0
        weights[offered] = weigh(
            predicted[offered], truth, stream(costs.dataset.seed, "ensemble"), thorough=True
        )
        staying = [int(weights.argmax())]
        for at in np.argsort(-weights / prices.max(axis=1) ** 0.5, kind="stable").tolist():
            trying = sorted({*staying, at})
            if weights[at] and (prices[trying].sum(axis=0) <= 1).all() and len({0, *trying}) <= most:
                staying = trying
        if len(staying) == np.count_nonzero(weights):
            return weights
        offered = np.array(staying)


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
