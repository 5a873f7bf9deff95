"""A genome's fitness is its mean negative log-likelihood on validation rows."""

from collections.abc import Sequence

import numpy as np

from core.bundle import Bundle
from core.family import Fitness
from core.interventions.baseline import baseline_log_prob
from core.interventions.genome import Genome
from core.interventions.member import Lessons
from core.interventions.problem import Problem
from core.types import Floats


class InterventionsTrainer:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        rows, layout = problem.rows, problem.layout
        self._folds = [
            (Lessons(rows[fold.learn], layout, problem.seed), rows[fold.validate]) for fold in problem.folds()
        ]

    def score(self, genomes: Sequence[Genome]) -> list[Fitness]:
        return [-float(self._held_out(genome).mean()) for genome in genomes]

    def fit(self, genomes: Sequence[Genome]) -> list[Bundle | None]:
        lessons = Lessons(self.problem.rows, self.problem.layout, self.problem.seed)
        members = ((genome, lessons.fit(genome).to_bundle()) for genome in genomes)
        return [
            Bundle(own.meta, {**own.arrays, "held_out": self._held_out(genome)}) for genome, own in members
        ]

    def _held_out(self, genome: Genome) -> Floats:
        """The log-probability of each validation row of each fold."""
        parts = []
        for lessons, quiz in self._folds:
            member, logs = lessons.fit(genome, to_score=True), np.empty(len(quiz))
            covered = member.covers(quiz.actions)
            logs[covered] = member.log_prob(quiz[covered], or_pseudo=True)
            if not covered.all():  # all of a rare regime's rows may lie in this fold
                logs[~covered] = baseline_log_prob(lessons.rows, quiz[~covered], self.problem.layout.levels)
            parts.append(logs)
        return np.concatenate(parts)
