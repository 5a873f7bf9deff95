"""Multiple imputation: several completions of a table, which differ as much as its cells are unsure.

Each completion has an imputer of its own, trained on a bootstrap sample. The missing cells are then
drawn by chained equations (van Buuren and Groothuis-Oudshoorn, 2011) with predictive mean matching (Little,
1988): a cell copies one of the known cells for which the imputer predicts nearly the same.
"""

import numpy as np
from numpy.random import Generator

from evo_core.batches import row_blocks
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import Encoder
from evo_core.data.schema import Schema
from evo_core.learners.shallow.genes import ShallowGenes, default_batch_size
from evo_core.learners.shallow.imputer import Imputer, train_imputers
from evo_core.learners.shallow.training import Replicas
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Mask

DONORS = 5
SWEEPS = 5  # over the columns, with one imputer
MOST_GROUPS = 50  # columns in one group are drawn without regard to each other


def draw_completions(schema: Schema, values: Floats, draws: int, seed: int) -> list[Floats]:
    """Fill a table several times. A column without any known cell stays as it is."""
    schema, everyone = (
        schema.model_copy(update={"features": schema.columns, "targets": ()}),
        np.arange(len(values)),
    )
    encoded = EncodedSchema(schema, Encoder.learn(schema, values, everyone, "robust"))
    genes, size, completions = ShallowGenes(dropout=0.0, noise=0.0), default_batch_size(len(values)), []
    with one_blas_thread():
        for draw in range(draws):
            rng, filled = stream(seed, "completion", draw), values
            sample = rng.integers(len(values), size=len(values))
            # The first imputer meets missing inputs. The second learns from whole rows, as it will be asked.
            for _ in range(2):
                replicas = Replicas(encoded, encoded.encoder.encode(filled), [sample], size)
                [imputer] = train_imputers(genes, replicas, rng, most_groups=MOST_GROUPS)
                filled = _sweep(imputer, filled, np.isnan(values), ~np.isin(everyone, sample), rng)
            completions.append(filled)
    return completions


def _sweep(imputer: Imputer, values: Floats, is_missing: Mask, is_unseen: Mask, rng: Generator) -> Floats:
    from scipy.spatial import KDTree

    encoded, values = imputer.encoded, values.copy()
    rows = encoded.encoder.encode(values)
    for column in np.tile(np.flatnonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0)), SWEEPS):
        units, gaps = np.flatnonzero(encoded.owners == column), is_missing[:, column]
        # Its errors on its own training rows are too small, so the others give, if there are enough.
        givers = ~gaps & is_unseen
        donors = rng.permutation(np.flatnonzero(givers if givers.sum() >= 2 * DONORS else ~gaps))
        network = imputer[np.flatnonzero(imputer.networks.is_output[:, units[0]])]
        predicted = np.vstack(
            [
                network.own_outputs(network.drive(rows[block]))[units].T
                for block in row_blocks(len(rows), sum(imputer.networks.weights.shape[1:]), 1_000_000)
            ]
        ).astype(float)
        predicted += rng.normal(0, 1e-6, predicted.shape)  # or rows that tie would share five donors
        count = min(DONORS, len(donors))
        _, nearest = KDTree(predicted[donors]).query(predicted[gaps], range(1, count + 1))
        chosen = donors[np.asarray(nearest)[np.arange(gaps.sum()), rng.integers(count, size=gaps.sum())]]
        values[gaps, column] = values[chosen, column]
        rows[np.ix_(gaps, units)] = rows[np.ix_(chosen, units)]
    return values
