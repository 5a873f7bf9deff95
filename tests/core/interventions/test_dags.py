"""The recursions over DAGs against a list of all of them."""

from collections import Counter
from itertools import product
from math import exp, factorial, prod

import numpy as np
import pytest

from evo_core.families.interventions import dag_density
from evo_core.families.interventions.dag_posterior import Orders, Posterior, members, unweighted_log_evidence
from evo_core.families.interventions.ensemble import Tallies
from evo_core.families.interventions.rows import Rows, Tally
from evo_core.families.interventions.settings import Genome
from tests.core.interventions.enumeration import all_dags, every_row, layout_of, random_rows, weighted_graphs


def orders_of(logs, combine=np.logaddexp):
    sets = np.arange(logs.shape[1])
    return Orders(sets, np.where(sets >> np.arange(len(logs))[:, None] & 1, -np.inf, logs), combine)


def as_sets(dag):
    return tuple(sum(1 << parent for parent in parents) for parents in dag)


def posterior_of(rows, layout, genome):
    return Posterior.of(Tallies(rows, layout, 0).under(genome.pooling)[0], genome, layout.is_target)


@pytest.mark.parametrize(("variables", "dags"), [(1, 1), (2, 3), (3, 25), (4, 543), (5, 29281)])
def test_unit_weights_count_dags(variables, dags):
    orders = orders_of(np.zeros((variables, 2**variables)))
    assert exp(unweighted_log_evidence(orders)) == pytest.approx(dags)
    assert exp(orders.log_evidence) == pytest.approx(factorial(variables) * 2 ** sum(range(variables)))


@pytest.mark.parametrize(("variables", "spread"), [(2, 1), (3, 1), (4, 1), (4, 30)])
def test_random_weights_give_the_listed_sums_parents_and_best_dag(variables, spread):
    logs, dags = (
        np.random.default_rng(variables).normal(0, spread, (variables, 2**variables)),
        all_dags(variables),
    )
    weights = {as_sets(dag): exp(logs[range(variables), as_sets(dag)].sum()) for dag in dags}
    orders, parents = orders_of(logs), np.zeros(logs.shape)
    for dag, orderings in dags.items():
        parents[range(variables), as_sets(dag)] += orderings * weights[as_sets(dag)]
    assert exp(orders.log_evidence) == pytest.approx(parents[0].sum(), rel=1e-9)
    assert exp(unweighted_log_evidence(orders)) == pytest.approx(sum(weights.values()), rel=1e-9)
    assert np.exp(orders.weights + orders.log_support()) == pytest.approx(
        parents / parents[0].sum(), abs=1e-9
    )
    assert tuple(orders_of(logs, np.maximum).trace()) == max(weights, key=weights.get)


def test_dags_are_drawn_as_often_as_the_posterior_says():
    rng = np.random.default_rng(0)
    orders = orders_of(logs := rng.normal(size=(3, 8)))
    drawn = Counter(tuple(orders.trace(rng)) for _ in range(3000))
    assert set(drawn) <= set(map(as_sets, all_dags(3)))
    for dag, orderings in all_dags(3).items():
        chance = orderings * exp(logs[range(3), as_sets(dag)].sum() - orders.log_evidence)
        assert drawn[as_sets(dag)] / 3000 == pytest.approx(chance, abs=0.025)


def test_bdeu_of_three_coin_flips():
    tally = Tally.of(Rows(np.array([[0], [0], [1]]), np.zeros((3, 0), bool)), (2,))
    posterior = Posterior.of(tally, Genome(pooling="ignore"), np.zeros((0, 1), bool))
    assert exp(posterior.orders.log_evidence) == pytest.approx(1 / 16)


def test_observation_alone_cannot_direct_an_arrow():
    rows = random_rows(60, (2, 3), 1, np.random.default_rng(0))
    edges = posterior_of(rows, layout_of((2, 3), [[0]]), Genome(pooling="ignore")).edges()
    assert edges[0, 1] == pytest.approx(edges[1, 0]) and edges[0, 1] > 0.3


CASES = [
    ((2, 3, 2, 2), Genome(pooling="ignore", max_parents=2, ess=3)),
    ((2, 3, 2, 2), Genome(pooling="perfect", prior="flat")),
    ((3, 2, 2), Genome(pooling="conditional", ess=0.5)),
    ((3, 2, 2), Genome(pooling="conditional", max_actions=1, max_parents=1, prior="flat")),
]


@pytest.mark.parametrize(("levels", "genome"), CASES)
def test_the_average_and_the_best_dag_predict_as_the_listed_graphs_do(levels, genome):
    rng, layout = np.random.default_rng(1), layout_of(levels, [[0], [0, 2]])
    rows = random_rows(40, levels, 2, rng)
    asked = Rows(random_rows(8, levels, 2, rng).x, np.array(list(product([False, True], repeat=2)) * 2))
    graphs, weights = zip(*weighted_graphs(rows, layout, genome), strict=True)
    own = {f: np.array(list(map(f.chance, asked.x, asked.actions))) for f in {f for g in graphs for f in g}}
    chances = np.array([prod(own[family] for family in graph) for graph in graphs])

    tallies = Tallies(rows, layout, 0)
    assert posterior_of(rows, layout, genome).orders.log_evidence == pytest.approx(np.log(sum(weights)))
    assert tallies.fit(genome).log_prob(asked) == pytest.approx(
        np.log(weights @ chances / sum(weights)), abs=1e-9
    )
    single = [weight for _, weight in weighted_graphs(rows, layout, genome, each_dag_once=True)]
    best = np.exp(tallies.fit(genome.model_copy(update={"average": False})).log_prob(asked))
    assert any(
        best == pytest.approx(tied, rel=1e-9) for tied in chances[np.divide(single, max(single)) > 1 - 1e-9]
    )


@pytest.mark.parametrize("each_dag_once", [False, True])
@pytest.mark.parametrize(("levels", "genome"), CASES)
def test_edge_probabilities_are_the_listed_graphs(levels, genome, each_dag_once):
    rows, layout = random_rows(40, levels, 2, np.random.default_rng(2)), layout_of(levels, [[0], [0, 2]])
    expected, total = np.zeros((len(levels) + 2, len(levels))), 0
    for families, weight in weighted_graphs(rows, layout, genome, each_dag_once):
        total += weight
        for each in families:
            expected[
                [*each.parents, *(len(levels) + a for a in [*each.actions, *each.cutters])], each.child
            ] += weight
    found = posterior_of(rows, layout, genome).edges(each_dag_once)
    assert found == pytest.approx(expected[: len(found)] / total, abs=1e-9)


def test_surgery_cuts_the_arrows_into_a_target_and_no_others():
    rng = np.random.default_rng(0)
    on = np.repeat([[0, 0], [1, 0], [0, 1]], 3000, axis=0).astype(bool)  # nothing, x = 1, y = 1
    x = on[:, 0] | (rng.random(len(on)) < 0.3)
    y = on[:, 1] | (rng.random(len(on)) < np.where(x, 0.8, 0.1))
    tallies = Tallies(Rows(np.column_stack([x, y]).astype(np.intp), on), layout_of((2, 2), [[0], [1]]), 0)
    estimator = tallies.fit(Genome(pooling="perfect", average=False))
    free, x_clamped, y_clamped = estimator.marginals(on[::3000])[:, [1, 3]]
    assert [members(int(parents)) for parents in estimator.densities[0].dags[0, :, 0]] == [[], [0]]
    assert y_clamped[0] == pytest.approx(free[0]) and free == pytest.approx([0.3, 0.31], abs=0.02)
    assert x_clamped == pytest.approx([1, 0.8], abs=0.02)


def test_a_graph_too_dense_to_sum_is_sampled(monkeypatch):
    levels = (2, 3, 2, 2)
    tallies = Tallies(random_rows(200, levels, 2, np.random.default_rng(0)), layout_of(levels, [[0], [1]]), 0)
    estimator, asked = tallies.fit(Genome(average=False)), every_row(levels, [1, 0])
    asked.x[:, 1] = -1
    exact = estimator.marginals(asked.actions[:1]), np.exp(estimator.log_prob(asked))
    monkeypatch.setattr(dag_density, "WIDEST", 0)
    assert estimator.marginals(asked.actions[:1]) == pytest.approx(exact[0], abs=0.01)
    assert np.exp(estimator.log_prob(asked)) == pytest.approx(exact[1], abs=0.01)
