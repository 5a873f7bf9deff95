"""Families whose trainers misbehave. Their models are causal networks, since those are not the point."""

import os
import signal

from evo_core.families.causal import CausalFamily
from evo_workers.scheduling import backlog


def registered(family):
    return {"toy": f"tests.evo.reliability.toys:{family}"}


class Toy(CausalFamily):
    def trainer(self, search):
        self.real, self.plain = super().trainer(search), self.space(search).plain()
        self.fit = self.real.fit
        return self


class Tied(Toy):
    def score(self, genomes):
        return [0.5] * len(genomes)


class Buggy(Toy):
    def score(self, genomes):
        return [len(genomes) / 0]


class Diverging(Toy):
    """Its plain genome, which is in the first generation, gets the worst fitness."""

    def space(self, search):
        space = super().space(search)
        return WithInitialGenome(space)

    def score(self, genomes):
        scores = self.real.score(genomes)
        return [self.bad() if genome == self.plain else s for genome, s in zip(genomes, scores, strict=True)]

    def bad(self):
        return float("inf")


class Poisonous(Diverging):
    def __init__(self):
        super().__init__()
        backlog.STRIKES = 1  # each costs a process start, and the pool's own tests cover the real number

    def bad(self):
        os.kill(os.getpid(), signal.SIGKILL)


class WithInitialGenome:
    def __init__(self, space):
        self._space = space

    def __getattr__(self, name):
        return getattr(self._space, name)

    def initial_genomes(self):
        return [self._space.plain()]
