"""Two families that estimate a constant, and a clock that only their work advances."""

import json

import numpy as np
import pandas as pd

import evo
from evo.family import Bundle, Family, GeneSpace, Model, Pick, Prepared, Record, Scale
from evo_core.families.interface import CrossValidation, Selection
from evo_core.families.training import Part


class Clock:
    now = 1.0
    fit_seconds = 1.0

    @classmethod
    def monotonic(cls):
        return cls.now


class Genome(Record):
    guess: float
    kind: str


class Constant(Model):
    def __init__(self, bundle):
        self.bundle = bundle

    def predict(self, table):
        return pd.DataFrame({"y": self.bundle.meta["guess"]}, table.index)

    def to_bundle(self):
        return self.bundle


def loss(genome, truth):
    return abs(np.log(genome.guess / truth)) + 10 * (genome.kind == "slow")


class Whole(Family):
    def prepare(self, task, given=None):
        return Prepared(Bundle({"truth": given or 3.0}), Bundle({}))

    def space(self, search):
        return GeneSpace(Genome, {"guess": Scale(1e-6, 1e6), "kind": Pick(("quick", "slow"))})

    def trainer(self, search):
        self.truth = search.meta["truth"]
        return self

    def score(self, genomes):
        Clock.now += len(genomes)
        return [loss(genome, self.truth) for genome in genomes]

    def fit(self, genomes):
        Clock.now += Clock.fit_seconds * len(genomes)
        return [Bundle(dict(genome)) for genome in genomes]

    def load(self, model):
        return Constant(model)


class Folds(CrossValidation):
    kept = 4

    def __init__(self, truth):
        self.truth = truth

    def kind(self, genome):
        return genome.kind

    def parts(self, genome, budget):
        return [Part(budget, budget / 2)] * 2

    def validate(self, genome, part, shares, start):
        Clock.now += (shares[-1] - (start.meta["share"] if start else 0)) / 2
        losses = np.array([loss(genome, self.truth) + part])
        return None if genome.guess > 1e5 else Bundle({"share": shares[-1]}, {"loss": losses})

    def combine(self, genome, budget, parts):
        losses = np.concatenate([part.arrays["loss"] for part in parts])
        return losses.mean(), Bundle({"guess": genome.guess, "budget": budget}, {"losses": losses})

    def select(self, trials):
        jobs = [json.dumps(trial.bundle.meta["guess"]) for trial in trials]
        seen = [[t.genome.kind, t.bundle.meta["budget"], t.bundle.arrays["losses"].mean()] for t in trials]
        return Selection(jobs, [Clock.fit_seconds] * len(jobs), Bundle({"seen": seen}))

    def fit(self, job):
        Clock.now += Clock.fit_seconds
        return Bundle({"guess": json.loads(job)})

    def assemble(self, selection, fitted):
        return Constant(Bundle({"guess": fitted[0].meta["guess"], **selection.summary.meta}))


class Folded(Whole):
    def cross_validation(self, search):
        return Folds(search.meta["truth"])


def config(family, **search):
    return evo.RunConfig(family=family, search={"population": 9, **search}, execution={"backend": "local"})


def assert_same(trials, others):
    pd.testing.assert_frame_equal(trials.drop(columns="seconds"), others.drop(columns="seconds"))
