"""The paper's fitness: what it measures, and what it must not depend on."""

import math

import numpy as np
import pytest

from benchmarks.plain_network import PlainNetwork
from evo_core.families.paper.space import Genome
from evo_core.nn.stack import Networks
from tests.core.problems import curves, parts, patients

THREE = ("flu", "measles", "none")
CASES = {
    "paper": (patients(), "illness", "paper", {"direction": "any"}),
    "paper, Adam": (patients(classes=THREE), "illness", "paper", {"direction": "any", "batch_size": 8}),
    "paper, values": (curves(), ["total", "gap"], "paper", {"hidden": [2, 12]}),
}


def case(name):
    frame, target, preset, model = CASES[name]
    return parts(frame, target, preset, model=model)


@pytest.mark.parametrize("name", CASES)
def test_a_score_ignores_the_rest_of_its_batch(name):
    space, trainer = case(name)
    rng = np.random.default_rng(0)
    genomes = [*space.initial_genomes(), *(space.sample(rng) for _ in range(5))]
    genomes += [genome.model_copy(update={"learning_rate": 0.03}) for genome in genomes]  # these stack
    wild = [genome.model_copy(update={"learning_rate": 1e30}) for genome in genomes[:4]]
    together = trainer.score([*wild, *genomes])
    assert together[:4] == [math.inf] * 4
    assert together[4:] == [trainer.score([genome])[0] for genome in genomes]
    assert all(map(math.isfinite, together[4:])) and len(set(together)) > 3
    assert trainer.fit(wild[:1]) == [None]


@pytest.mark.parametrize(("roles", "sides"), [("ooi", "i"), ("io-", "o")])
def test_the_papers_fitness_is_the_kept_networks_validation_error(roles, sides):
    _, trainer = parts(patients(rows=90), "illness", "paper")
    genome = Genome(roles=roles, sides=sides, hidden=3, learning_rate=0.05)
    plain = PlainNetwork.copy_of(Networks.from_arrays(trainer.fit([genome])[0].arrays), 0, hidden=3)
    rows = trainer.dataset.rows[trainer.fold.validation].astype(float)
    inferred = np.array([plain.infer(row, trainer.encoded.is_target, 0.1, 400)[-1] for row in rows])
    assert len(rows) == len(trainer.fold.train) == 30
    assert trainer.score([genome]) == [np.mean(np.sign(inferred) != rows[:, -1])]


def test_more_restarts_and_more_looks_never_give_a_worse_fitness():
    genome = Genome(roles="ii", sides="oo", hidden=3, learning_rate=0.3)

    def score(**model):
        return parts(curves(), ["total", "gap"], "paper", model=model)[1].score([genome])[0]

    assert score(restarts=12) < score(restarts=1)
    looks = [score(epochs=epochs, check_every=1, patience=99) for epochs in range(1, 9)]
    assert looks == sorted(looks, reverse=True) and looks[-1] < looks[0]
