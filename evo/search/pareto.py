"""Ranking by two objectives at once, after the non-dominated sorting of NSGA-II (Deb et al., 2002)."""

from bisect import bisect_right
from collections.abc import Callable, Iterable

from evo.search.state import Individual
from evo_core.types import Record


def layers(individuals: Iterable[Individual], size: Callable[[Record], int]) -> list[list[Individual]]:
    """The Pareto front, then the front of the rest, and so on; each from the smallest to the fittest.

    A layer holds one individual of each size, which spreads parents along the front.
    """
    fronts: list[list[Individual]] = []
    for individual in sorted(individuals, key=lambda each: (size(each.genome), each.fitness)):
        depth = bisect_right(fronts, individual.fitness, key=lambda front: front[-1].fitness)
        if depth == len(fronts):
            fronts.append([])
        fronts[depth].append(individual)
    return fronts
