"""A learner of your own: scikit-learn's kernel ridge regression on random features, beside boosted trees.

Folds, weights, ensembles, calibration, intervals and explanations come from evo.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

import evo
from evo.family import Bundle, Learner, Predictor, register_learner


class Kernel(BaseModel):
    """The genes. Their bounds are what the search tries."""

    gamma: Annotated[float, Field(ge=0.01, le=10), evo.Log]
    alpha: Annotated[float, Field(ge=0.001, le=10), evo.Log]


@dataclass
class KernelModel(Predictor):
    """A model file holds no pickle, so this keeps the estimator's arrays and not the estimator."""

    units: NDArray
    frequencies: NDArray
    phases: NDArray
    weights: NDArray
    intercept: NDArray

    def scores(self, rows):
        waves = np.cos(
            np.nan_to_num(rows.units[:, self.units]).astype(float) @ self.frequencies + self.phases
        )
        return waves @ self.weights + self.intercept


class KernelLearner(Learner[Kernel]):
    genes = Kernel

    def fit(self, genes, data, course, rng):
        from sklearn.kernel_approximation import RBFSampler
        from sklearn.linear_model import Ridge

        x = np.nan_to_num(data.units[:, data.input_units])
        waves = RBFSampler(gamma=genes.gamma / x.shape[1], n_components=200, random_state=rng.integers(2**31))
        ridge = Ridge(genes.alpha).fit(waves.fit_transform(x), data.y, sample_weight=data.weights)
        weights = np.atleast_2d(ridge.coef_).T * np.sqrt(2 / waves.n_components)
        intercept = np.atleast_1d(ridge.intercept_)
        return KernelModel(data.input_units, waves.random_weights_, waves.random_offset_, weights, intercept)

    @classmethod
    def load(cls, bundle: Bundle, layout):
        return KernelModel(**bundle.arrays)


if __name__ == "__main__":
    register_learner("kernel", KernelLearner)
    config = evo.RunConfig(
        data={"source": "sklearn:wine"}, model={"kinds": ["kernel", "trees"]}, search={"effort": 0.3}
    )
    evo.run(config, "runs/own-learner")
    print(evo.load_model("runs/own-learner").members[["weight", "learner"]])
