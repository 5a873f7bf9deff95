"""A genome's fitness is its mean negative log-likelihood on validation rows."""

from collections.abc import Sequence

import numpy as np

from evo_core.bundle import Bundle
from evo_core.families.interface import Fitness
from evo_core.families.interventions.baseline import baseline_log_prob
from evo_core.families.interventions.dataset import Dataset
from evo_core.families.interventions.genome import Genome
from evo_core.families.interventions.member import TrainingSet
from evo_core.types import Floats


class InterventionsTrainer:
    def __init__(self, problem: Dataset) -> None:
        self.problem = problem
        rows, layout = problem.rows, problem.layout
        self._folds = [
            (TrainingSet(rows[fold.train], layout, problem.seed), rows[fold.validation])
            for fold in problem.folds()
        ]

    def score(self, genomes: Sequence[Genome]) -> list[Fitness]:
        return [-float(self._held_out(genome).mean()) for genome in genomes]

    def fit(self, genomes: Sequence[Genome]) -> list[Bundle | None]:
        training_set = TrainingSet(self.problem.rows, self.problem.layout, self.problem.seed)
        members = ((genome, training_set.fit(genome).to_bundle()) for genome in genomes)
        return [
            Bundle(own.meta, {**own.arrays, "held_out": self._held_out(genome)}) for genome, own in members
        ]

    def _held_out(self, genome: Genome) -> Floats:
        """The log-probability of each validation row of each fold."""
        parts = []
        for training_set, quiz in self._folds:
            member, logs = training_set.fit(genome, to_score=True), np.empty(len(quiz))
            covered = member.covers(quiz.actions)
            logs[covered] = member.log_prob(quiz[covered], or_pseudo=True)
            if not covered.all():  # all of a rare regime's rows may lie in this fold
                logs[~covered] = baseline_log_prob(
                    training_set.rows, quiz[~covered], self.problem.layout.levels
                )
            parts.append(logs)
        return np.concatenate(parts)
