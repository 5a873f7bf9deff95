"""The DAG models as their definition states them, graph by graph and row by row."""

from collections import Counter
from functools import cache
from itertools import combinations, permutations, product
from math import comb, prod

import numpy as np

from evo_core.data.schema import Column
from evo_core.families.interventions.layout import Action, Layout, Variable
from evo_core.families.interventions.rows import Rows


def layout_of(levels, targets):
    variables = [
        Variable(column=Column(name=f"x{at}", kind="categorical"), labels=tuple(map(str, range(count))))
        for at, count in enumerate(levels)
    ]
    actions = [Action(name=f"a{at}", targets=[(v, None) for v in own]) for at, own in enumerate(targets)]
    return Layout(variables=variables, actions=actions)


def random_rows(count, levels, actions, rng):
    """Each variable leans on the one before it, and on an action."""
    on, x = rng.random((count, actions)) < 0.35, np.zeros((count, len(levels)), np.intp)
    for at, size in enumerate(levels):
        leaning = (x[:, at - 1] + on[:, at % actions]) % size
        x[:, at] = np.where(rng.random(count) < 0.6, leaning, rng.integers(size, size=count))
    return Rows(x, on)


def every_row(levels, regime):
    x = np.array(list(product(*map(range, levels))))
    return Rows(x, np.tile(np.array(regime, bool), (len(x), 1)))


def subsets(items, most):
    return [each for size in range(most + 1) for each in combinations(items, size)]


@cache
def all_dags(variables):
    """Each DAG, as a tuple of parent tuples, with the number of orderings that it fits."""
    found = Counter()
    for order in permutations(range(variables)):
        before = [sorted(order[: order.index(child)]) for child in range(variables)]
        found.update(product(*(subsets(own, len(own)) for own in before)))
    return found


class Family:
    """One child's table, by Pólya's urn: BDeu is the product of predictions made one row at a time."""

    def __init__(self, rows, levels, child, parents, actions, cutters, ess):
        self.child, self.parents, self.actions = child, list(parents), list(actions)
        self.rows, self.cutters, self.ess, self.size = rows, cutters, ess, levels[child]
        self.prior = ess / (prod(levels[each] for each in parents) * 2 ** len(actions) * self.size)
        self.counts, self.likelihood = Counter(), 1.0
        for x, on in zip(rows.x, rows.actions, strict=True):
            if not on[cutters].any():
                self.likelihood *= self.chance(x, on)
                self.counts[*x[self.parents], *on[self.actions], x[child]] += 1

    def chance(self, x, on):
        if acting := [action for action in self.cutters if on[action]]:
            seen = [self.rows.x[self.rows.actions[:, action], self.child] for action in acting]
            smoothed = [
                ((s == x[self.child]).sum() + self.ess / self.size) / (len(s) + self.ess) for s in seen
            ]
            return np.mean(smoothed)
        counts = [self.counts[*x[self.parents], *on[self.actions], level] for level in range(self.size)]
        return (counts[x[self.child]] + self.prior) / (sum(counts) + self.size * self.prior)


def weighted_graphs(rows, layout, genome, each_dag_once=False):
    """Every graph over the variables and actions: its families, and its prior times its likelihood."""
    variables, actions = len(layout.levels), len(layout.actions)
    offered = subsets(range(actions), genome.max_actions if genome.pooling == "conditional" else 0)

    @cache
    def weighted(child, parents, acting):
        cutters = np.flatnonzero(layout.is_target[:, child] & (genome.pooling == "perfect"))
        family = Family(rows, layout.levels, child, parents, acting, cutters, genome.ess)
        choices = comb(variables - 1, len(parents)) * comb(actions, len(acting))
        return family, family.likelihood / (choices if genome.prior == "balanced" else 1)

    for dag, orderings in all_dags(variables).items():
        if max(map(len, dag)) <= genome.max_parents:
            for acting in product(offered, repeat=variables):
                families, weights = zip(*map(weighted, range(variables), dag, acting), strict=True)
                yield families, prod(weights) * (1 if each_dag_once else orderings)
