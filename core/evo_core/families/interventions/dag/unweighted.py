"""The sum of Tian and He, which counts each DAG once and not once for each ordering that it fits.

H(S) = sum over the nonempty subsets T of S of (-1)^(|T| + 1) H(S - T) prod_{i in T} A_i(S - T)
"""

import numpy as np

from evo_core.families.interventions.dag.orders import Orders, layers

MOST_VARIABLES = 13


def unweighted_log_evidence(orders: Orders) -> float:
    variables, left = len(orders.weights), orders.left
    # H(S) and each of its terms is at most L(S), and H(S) >= L(S) / |S|!, so their ratio is safe in floats.
    ratios = np.zeros(len(left))
    ratios[0] = 1
    for layer in layers(variables)[:-1]:
        outside = np.nonzero(layer[:, None] >> np.arange(variables) & 1 == 0)[1].reshape(len(layer), -1)
        sets, logs, signs = layer[None], left[layer][None], np.array([-1.0])  # (subsets T, sets S - T)
        for sink in outside.T:
            sets = np.concatenate([sets, sets | 1 << sink])
            logs = np.concatenate([logs, logs + orders.allowed[sink, layer]])
            signs = np.concatenate([signs, -signs])
        terms = signs[1:, None] * ratios[layer] * np.exp(logs[1:] - left[sets[1:]])
        ratios += np.bincount(sets[1:].ravel(), terms.ravel(), len(ratios))
    return float(left[-1] + np.log(ratios[-1]))
