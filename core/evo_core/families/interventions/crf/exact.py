"""Exact sums over all joint states of a pairwise field, without ever building the joint table.

With the variables cut into three blocks, the field is p(a, b, c) = F[a, b] G[a, c] H[b, c] / Z. The table of
two blocks is then one matrix product, as in P[a, b] = F * (G H'), and every pair's marginal lies in one.
"""

import math
from functools import lru_cache
from itertools import combinations_with_replacement, pairwise, product

import numpy as np
from numpy.random import Generator

from evo_core.families.interventions.rows import Levels
from evo_core.families.interventions.units import TINY, draw, one_hot
from evo_core.types import Floats, Indices

MOST_CELLS = 2**21
BATCH_CELLS = 2**17  # of the factors that are held at once
PAIRS = ((0, 1), (0, 2), (1, 2))


def is_summable(levels: Levels) -> bool:
    return math.prod(levels) <= MOST_CELLS


class Blocks:
    """A `field` is (fields, units, units), upper triangular: a state's energy is x' field x for one-hot x."""

    def __init__(self, levels: Levels) -> None:
        def parts(cuts: tuple[int, ...]) -> list[Levels]:
            return [levels[low:high] for low, high in pairwise((0, *cuts, len(levels)))]

        def factor_cells(cuts: tuple[int, ...]) -> int:
            return sum(math.prod(parts(cuts)[a] + parts(cuts)[b]) for a, b in PAIRS)

        cuts = min(combinations_with_replacement(range(len(levels) + 1), 2), key=factor_cells)
        blocks = parts(cuts)
        self.batch = max(1, BATCH_CELLS // factor_cells(cuts))
        self.states = [np.array(list(product(*map(range, block))), np.intp) for block in blocks]
        self.hot = [one_hot(x, block).toarray() for x, block in zip(self.states, blocks, strict=True)]
        self.units = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(sum, blocks)]))]

    def _factors(self, field: Floats) -> tuple[list[Floats], Floats]:
        """F, G and H, each scaled to at most 1, and the logarithm of what was taken out."""
        hot, units = self.hot, self.units
        own = [((hot[a] @ field[:, units[a], units[a]]) * hot[a]).sum(axis=2) for a in range(3)]
        factors = [hot[a] @ field[:, units[a], units[b]] @ hot[b].T for a, b in PAIRS]
        factors[0] += own[1][:, None, :]
        factors[1] += own[0][:, :, None]
        factors[2] += own[2][:, None, :]
        shift = np.zeros(len(field))
        for factor in factors:
            top = factor.max(axis=(1, 2))
            factor -= top[:, None, None]
            np.exp(factor, out=factor)
            shift += top
        return factors, shift

    def moments(self, field: Floats) -> tuple[Floats, Floats]:
        """log Z, (fields,), and the upper triangle of E[x x'], (fields, units, units)."""
        log_z, moments = np.empty(len(field)), np.zeros(field.shape)
        hot, units = self.hot, self.units
        for start in range(0, len(field), self.batch):
            at = slice(start, start + self.batch)
            (f, g, h), shift = self._factors(field[at])
            tables = f * (g @ h.mT), g * (f @ h), h * (f.mT @ g)
            singles = tables[0].sum(axis=2), tables[0].sum(axis=1), tables[1].sum(axis=1)
            for (a, b), table in zip(PAIRS, tables, strict=True):
                moments[at, units[a], units[b]] = hot[a].T @ table @ hot[b]
            for a, single in enumerate(singles):
                moments[at, units[a], units[a]] = (hot[a].T * single[:, None, :]) @ hot[a]
            total = singles[0].sum(axis=1) + TINY
            moments[at] /= total[:, None, None]
            log_z[at] = shift + np.log(total)
        return log_z, moments

    def log_total(self, field: Floats, allowed: Floats) -> float:
        """log Z of one field, (units, units), over the states whose units are all `allowed`, (units,)."""
        (f, g, h), shift = self._factors(field[None])
        a, b, c = (hot @ (1 - allowed[units]) == 0 for hot, units in zip(self.hot, self.units, strict=True))
        total = (f[0][a][:, b] * (g[0][a][:, c] @ h[0][b][:, c].T)).sum()
        return float(shift[0] + np.log(total + TINY))

    def sample(self, field: Floats, count: int, rng: Generator) -> Indices:
        f, g, h = (factor[0] for factor in self._factors(field[None])[0])
        table = f * (g @ h.T)
        a, b = np.divmod(rng.choice(table.size, count, p=(table / table.sum()).ravel()), table.shape[1])
        parts = np.array_split(np.arange(count), 1 + count * g.shape[1] // 2**22)
        c = np.concatenate([draw(g[a[part]] * h[b[part]], rng) for part in parts])
        return np.hstack([states[at] for states, at in zip(self.states, (a, b, c), strict=True)])


@lru_cache(maxsize=4)
def blocks_of(levels: Levels) -> Blocks:
    return Blocks(levels)
