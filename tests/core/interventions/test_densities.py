"""What holds for every model and pooling, and the fitting of mixtures and CRFs."""

from itertools import islice

import numpy as np
import pytest
from scipy.special import logsumexp

from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interventions.crf import Fit
from evo_core.families.interventions.ensemble import BaseEstimator, Tallies, stack
from evo_core.families.interventions.mixture import Em
from evo_core.families.interventions.rows import UNKNOWN, Rows, Tally
from evo_core.families.interventions.settings import Genome, InterventionsSettings
from tests.core.interventions.enumeration import every_row, layout_of, random_rows

LEVELS = (2, 3, 2, 3)
LAYOUT, ROWS = layout_of(LEVELS, [[0], [1, 2]]), random_rows(300, LEVELS, 2, np.random.default_rng(0))
TALLY, REGIME = Tally.of(ROWS, LEVELS), np.array([True, False])
EVERY = every_row(LEVELS, REGIME)
GENOMES = [
    Genome(kind=kind, pooling=pooling, components=3) for kind, pooling in InterventionsSettings().pairs
]
GENOMES += [Genome(average=False), Genome(kind="crf", action_edges=True, edge_share=0.5)]


def hot(x):
    return np.hstack([np.eye(size)[column] for size, column in zip(LEVELS, x.T, strict=True)])


def central_differences(objective, at):
    steps = 1e-5 * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape(
        [(objective(at + step)[0] - objective(at - step)[0]) / 2e-5 for step in steps], at.shape
    )


@pytest.mark.parametrize("genome", GENOMES, ids=lambda genome: f"{genome.model_name}, {genome.pooling}")
def test_a_model_is_one_distribution_however_it_is_asked(genome):
    stored = Tallies(ROWS, LAYOUT, 0).fit(genome).to_bundle().to_bytes()
    estimator = BaseEstimator.from_bundle(Bundle.from_bytes(stored), LAYOUT)
    chances = np.exp(estimator.log_prob(EVERY))
    assert chances.sum() == pytest.approx(1, abs=1e-9)

    slack = 0.01 if genome.kind == "dag" and genome.average else 1e-9  # these come from drawn DAGs
    assert estimator.marginals(REGIME[None])[0] == pytest.approx(chances @ hot(EVERY.x), abs=slack)
    last_unknown = Rows(np.where([0, 0, 0, 1], UNKNOWN, EVERY.x), EVERY.actions)[::3]
    assert np.exp(estimator.log_prob(last_unknown)) == pytest.approx(
        chances.reshape(-1, 3).sum(axis=1), abs=slack
    )
    drawn = np.ravel_multi_index(estimator.sample(REGIME, 20_000, np.random.default_rng(0)).T, LEVELS)
    assert np.bincount(drawn, minlength=len(chances)) / 20_000 == pytest.approx(chances, abs=0.012)


@pytest.mark.parametrize("kind", ["dag", "crf", "mixture"])
def test_poolings_decide_which_rows_count(kind):
    def chances(rows, pooling, regime):
        estimator = Tallies(rows, LAYOUT, 0).fit(Genome(kind=kind, pooling=pooling, components=2))
        return estimator.log_prob(every_row(LEVELS, regime))

    own = ROWS[(ROWS.actions == REGIME).all(axis=1)]
    assert chances(ROWS, "independent", REGIME) == pytest.approx(chances(own, "ignore", REGIME))
    assert chances(ROWS, "ignore", REGIME) == pytest.approx(chances(ROWS, "ignore", ~REGIME))
    assert np.abs(chances(ROWS, "conditional", REGIME) - chances(ROWS, "conditional", ~REGIME)).max() > 1


def test_a_crf_is_its_written_energy_normalised():
    crf = Tallies(ROWS, LAYOUT, 0).fit(Genome(kind="crf", action_edges=True)).densities[0]
    nodes, edges, units = (
        crf.nodes[0] + crf.nodes[1],
        crf.edges[0] + crf.edges[1],
        np.add(EVERY.x, [0, 2, 5, 7]),
    )
    energies = [nodes[on].sum() + sum(edges[a, b] for a in on for b in on if a < b) for on in units]
    assert crf.log_prob(EVERY) == pytest.approx(energies - logsumexp(energies))


@pytest.mark.parametrize("objective", ["likelihood", "pseudo_likelihood"])
@pytest.mark.parametrize("genes", [{}, {"action_edges": True, "edge_share": 0.5}])
def test_the_crfs_gradient_matches_central_differences(objective, genes):
    fit = Fit(TALLY, Genome(kind="crf", **genes))
    at, loss = np.random.default_rng(0).normal(0, 0.5, len(fit.penalty)), getattr(fit, objective)
    assert loss(at)[1] == pytest.approx(central_differences(loss, at), abs=1e-5)


def test_a_crf_too_large_to_sum_is_sampled_and_refuses_log_probabilities(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("evo_core.families.interventions.crf.MOST_CELLS", 8)
        estimator = Tallies(ROWS, LAYOUT, 0).fit(Genome(kind="crf"))
        marginals, drawn = (
            estimator.marginals(REGIME[None]),
            estimator.sample(REGIME, 2000, np.random.default_rng(0)),
        )
        with pytest.raises(UserError, match="cannot be normalised"):
            estimator.log_prob(EVERY)
    assert marginals == pytest.approx(estimator.marginals(REGIME[None]), abs=0.01)
    assert hot(drawn).mean(axis=0) == pytest.approx(marginals[0], abs=0.04)
    by_likelihood = Tallies(ROWS, LAYOUT, 0).fit(Genome(kind="crf"))
    assert estimator.log_prob(ROWS).mean() == pytest.approx(by_likelihood.log_prob(ROWS).mean(), abs=0.02)


def test_the_m_steps_gradient_matches_central_differences():
    rng, em = np.random.default_rng(0), Em(TALLY, Genome(kind="mixture", components=3))
    loss, at = em.objective(em.expect(em.start(rng))[1]), rng.normal(size=em.shape)
    assert loss(at)[1] == pytest.approx(central_differences(loss, at), abs=1e-5)


@pytest.mark.parametrize("gated", [True, False])
def test_em_never_loses(gated):
    em = Em(TALLY, Genome(kind="mixture", components=4, gated=gated))
    losses, weights = zip(*islice(em.rounds(em.start(np.random.default_rng(0))), 30), strict=True)
    assert len(losses) > 5 and (np.diff(losses) <= 1e-9).all()
    assert weights[-1][1:, :, -1].any() == gated


def test_one_unpenalised_component_is_the_column_frequencies():
    estimator = Tallies(ROWS, LAYOUT, 0).fit(Genome(kind="mixture", pooling="ignore", components=1, l2=1e-6))
    assert estimator.marginals(REGIME[None])[0] == pytest.approx(hot(ROWS.x).mean(axis=0), abs=1e-3)


def test_stacking_finds_the_shares_that_made_the_rows():
    coins = np.array([[0.9, 0.1], [0.1, 0.9]])
    flips = np.repeat([0, 1], [70, 30])  # 0.75 * 0.9 + 0.25 * 0.1
    assert stack(np.log(coins[:, flips])) == pytest.approx([0.75, 0.25], abs=1e-6)
