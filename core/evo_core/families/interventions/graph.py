"""The probability of each arrow. It comes from the posterior over DAGs, whichever model predicts best."""

from collections.abc import Sequence

import numpy as np

from evo_core.families.interventions.dag.posterior import Posterior
from evo_core.families.interventions.dataset import Dataset
from evo_core.families.interventions.genome import Genome
from evo_core.families.interventions.limits import MOST_DAG_VARIABLES
from evo_core.families.interventions.member import TrainingSet, inputs_of
from evo_core.types import Floats


def graph_source(ranked: Sequence[Genome]) -> Genome | None:
    """The best genome with one graph for all regimes, and if possible one that knows of the actions."""
    dags = [genome for genome in ranked if genome.kind == "dag" and genome.pooling != "independent"]
    return min(dags, key=lambda genome: genome.pooling == "ignore", default=None)


def edge_probabilities(problem: Dataset, finalists: Sequence[Genome]) -> Floats:
    """(variables + actions, variables), with NaN from a source that the posterior knows nothing of."""
    layout, settings, variables = problem.layout, problem.settings, len(problem.layout.variables)
    edges = np.full((variables + len(layout.actions), variables), np.nan)
    if variables <= MOST_DAG_VARIABLES:
        usual = Genome(
            max_parents=min(Genome().max_parents, settings.max_parents[1]),
            max_actions=settings.max_actions[1],
        )
        genome, training_set = (
            graph_source(finalists) or usual,
            TrainingSet(problem.rows, layout, problem.seed),
        )
        posterior = Posterior.of(training_set.tallies(genome.pooling)[0], genome, layout.is_target)
        sources = np.append(np.ones(variables, bool), inputs_of(genome.pooling, training_set.regimes))
        edges[sources] = posterior.edges(each_dag_once=settings.edges_over == "dags")
    return edges
