"""The field as its definition states it, summed over every labelling. It shares no code with inference."""

from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from evo_core.families.crf.inference import Forest, NoisyOr


def random_tree(sizes, rng):
    """Every inner node has a child, and siblings need not be neighbours."""
    parents = [rng.permutation([*range(a), *rng.integers(a, size=b - a)]) for a, b in pairwise(sizes)]
    return Forest(sizes[0], parents)


def enumerated(tree, factor, scores, overlap=1.0, labels=None):
    """log Z, the marginals of each level, and the expected number of edges in each pair of states."""
    nodes, classes = np.concatenate(scores).shape
    bits = np.arange(2 ** (nodes * classes))[:, None] >> np.arange(nodes * classes) & 1
    every = bits.reshape(-1, nodes, classes)
    if labels is not None:
        wanted = np.concatenate(labels)
        every = every[((every == wanted) | (wanted < 0)).all(axis=(1, 2))]
    states = np.split(every, np.cumsum(tree.sizes)[:-1], axis=1)
    logs = (every * np.concatenate(scores)).sum(axis=(1, 2))
    logs += np.log(overlap) * (states[-1].sum(axis=2) > 1).sum(axis=1)
    pairs = np.zeros((len(every), len(tree.parents), 2, 2))
    for level, parents in enumerate(tree.parents):
        above, below = states[level], states[level + 1]
        for a, b in np.ndindex(2, 2):
            pairs[:, level, a, b] = ((above[:, parents] == a) & (below == b)).sum(axis=(1, 2))
        for node in range(tree.sizes[level]) if isinstance(factor, NoisyOr) else ():
            off = (1 - factor.leak) * factor.miss ** below[:, parents == node].sum(axis=1)
            with np.errstate(divide="ignore"):
                logs += np.log(np.where(above[:, node], 1 - off, off)).sum(axis=1)
    if not isinstance(factor, NoisyOr):
        logs += (pairs * factor.log_tables).sum(axis=(1, 2, 3))
    chances = np.exp(logs - logsumexp(logs))
    return logsumexp(logs), [np.tensordot(chances, y, 1) for y in states], np.tensordot(chances, pairs, 1)
