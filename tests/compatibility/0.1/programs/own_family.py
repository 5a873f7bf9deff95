"""Kernel ridge regression as a model family, searched on Ray: python examples/own_family.py OUT"""

import sys

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import evo
from evo.family import Bundle, Family, GeneSpace, Model, Prepared, Record, Scale, register


class Genome(Record):
    width: float
    penalty: float


class KernelModel(Model):
    def __init__(self, bundle):
        self.bundle = bundle

    def values(self, x):
        squares = cdist(x, self.bundle.arrays["x"], "sqeuclidean")
        return np.exp(-squares / self.bundle.meta["width"] ** 2) @ self.bundle.arrays["weights"]

    def predict(self, table):
        return pd.DataFrame({"y": self.values(table[self.bundle.meta["columns"]].astype(float))}, table.index)

    def to_bundle(self):
        return self.bundle


class KernelTrainer:
    def __init__(self, search):
        self.meta, self.x, self.y = search.meta, search.arrays["x"], search.arrays["y"]

    def solve(self, genome):
        kernel = np.exp(-cdist(self.x, self.x, "sqeuclidean") / genome.width**2)
        inverse = np.linalg.inv(kernel + genome.penalty * np.eye(len(kernel)))
        return inverse @ self.y, inverse.diagonal()

    def score(self, genomes):  # the mean squared leave-one-out error
        return [np.mean(np.square(weights / diagonal)) for weights, diagonal in map(self.solve, genomes)]

    def fit(self, genomes):
        return [Bundle(self.meta | dict(g), {"x": self.x, "weights": self.solve(g)[0]}) for g in genomes]


class KernelRidge(Family):
    def prepare(self, task, given=None):
        table = pd.read_csv(task.data.source) if given is None else given
        is_test = np.random.default_rng(task.seed).random(len(table)) < task.split.test
        x, y = table.drop(columns="y"), table["y"].to_numpy()
        parts = [{"x": x.to_numpy()[rows], "y": y[rows]} for rows in (~is_test, is_test)]
        return Prepared(search=Bundle({"columns": list(x)}, parts[0]), test=Bundle({}, parts[1]))

    def space(self, search):
        return GeneSpace(Genome, {"width": Scale(0.03, 30), "penalty": Scale(1e-6, 10)})

    def trainer(self, search):
        return KernelTrainer(search)

    def load(self, model):
        return KernelModel(model)

    def assess(self, model, search, test):
        guesses = {"test": model.values(test.arrays["x"]), "baseline": search.arrays["y"].mean()}
        return {name: {"rmse": np.mean((y - test.arrays["y"]) ** 2) ** 0.5} for name, y in guesses.items()}


register("kernel", KernelRidge)

if __name__ == "__main__":
    a, b, noise = np.random.default_rng(0).normal(size=(3, 300))
    table = pd.DataFrame({"a": a, "b": b, "y": np.sin(2 * a) * b + noise / 10})
    result = evo.run(evo.RunConfig(family="kernel", search={"generations": 5}), sys.argv[1], data=table)
    print(result.best.genome, result.test, result.baseline)
