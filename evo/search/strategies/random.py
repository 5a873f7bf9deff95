"""Random search, the baseline that learns nothing."""

from numpy.random import Generator

from evo.search.strategies.evolution import Elitist, Population
from evo.search.trials import Candidate


class Random(Elitist):
    """The elites stay, at no cost, so that its history compares with the genetic algorithm's."""

    def children(self, state: Population, count: int, rng: Generator) -> list[Candidate]:
        return list(self.samples(count, rng))
