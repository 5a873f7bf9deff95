import numpy as np
from sklearn.datasets import load_iris

from evo import CausalNetImputer

X = load_iris(as_frame=True).data
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
imputer = CausalNetImputer(effort=0.1, random_state=0).fit(X)
filled = imputer.transform(X)
tables = imputer.impute_multiple(X, draws=5)
