"""Imputation with shallow networks.

No column can be on both sides of one network. So the columns are dealt into groups, and each group is the
output side of one network, with all the other columns as its inputs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from evo_core.batches import row_blocks
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.learners.rows import FeatureRows
from evo_core.learners.shallow.genes import ShallowGenes
from evo_core.learners.shallow.predictor import ShallowNetworks, drive, explain, respond
from evo_core.learners.shallow.training import Replicas, expansion_for, initial_networks, noise_sample, train
from evo_core.nn.stack_training import Wiring
from evo_core.types import Floats

MOST_GROUPS = 10
PASSES = 3


def as_features(encoded: EncodedSchema) -> EncodedSchema:
    """To an imputer, a target is a column like any other."""
    schema = encoded.schema.model_copy(update={"features": encoded.schema.columns, "targets": ()})
    return replace(encoded, schema=schema)


class Imputer(ShallowNetworks):
    """A network for each group of columns."""

    def scores(self, rows: FeatureRows) -> Floats:
        return self.complete(rows.units.astype(float))

    def complete(self, rows: Floats) -> Floats:
        """Encoded rows, with each missing unit read from the network that has it as an output."""
        networks, plain, filled = self.networks, slice(rows.shape[1]), rows.copy()
        for block in self._blocks(rows):
            cells = np.ascontiguousarray(rows[block].T)
            unknown = np.isnan(cells)
            precision = (networks.is_output[:, plain, None] & ~unknown) / self.variance[:, 0, :, None]
            free = networks.is_input[:, plain, None] & unknown
            _, final = explain(networks, self.activation, self.drive(rows[block]), free, cells, precision)
            filled[block] = np.where(unknown, self.own_outputs(final), cells).T
        return filled

    def guess(self, rows: Floats) -> Floats:
        """A quick `complete`, by forward passes alone. Each pass reads what the last one filled in."""
        filled = rows.copy()
        for block in self._blocks(rows):
            for _ in range(PASSES):
                outputs = self.own_outputs(self.drive(filled[block]))
                filled[block] = np.where(np.isnan(rows[block]), outputs.T, rows[block])
        return filled

    def drive(self, rows: Floats) -> Floats:
        return drive(self.networks, self.expansion.expand(rows))

    def own_outputs(self, drive: Floats) -> Floats:
        """(units, rows): each unit as the network that has it as an output gives it."""
        plain = slice(len(self.encoded.owners))
        outputs, _ = respond(self.networks, self.activation, drive, plain)
        return np.asarray((outputs * self.networks.is_output[:, plain, None]).sum(axis=0))

    def _blocks(self, rows: Floats) -> Iterator[slice]:
        return row_blocks(len(rows), sum(self.networks.weights.shape[1:]), 60_000)


def train_imputers(
    genes: ShallowGenes,
    replicas: Replicas,
    rng: Generator,
    starts: Sequence[Imputer] = (),
    most_groups: int = MOST_GROUPS,
) -> list[Imputer]:
    """An imputer for each set of rows, in one stack. `replicas.encoded` has no targets."""
    encoded, count, plain = replicas.encoded, len(replicas.members), len(replicas.encoded.owners)
    expansion = starts[0].expansion if starts else expansion_for(genes, replicas)
    sources = expansion.sources(plain)
    groups = np.array([rng.permutation(len(encoded.schema.columns)) for _ in range(count)]) % most_groups
    is_own = groups[:, encoded.owners[sources]] == np.arange(groups.max() + 1)[:, None, None]
    is_own = np.ascontiguousarray(is_own.reshape(-1, len(sources)))  # (groups × imputers, units)

    networks = initial_networks(~is_own, is_own & (np.arange(len(sources)) < plain), genes.hidden, rng)
    for at, start in enumerate(starts):
        networks.overwrite(np.arange(at, len(networks), count), start.networks)
    wiring = Wiring(np.arange(len(sources)), np.arange(plain), genes.activation)
    networks = train(networks, genes, wiring, expansion, replicas, rng)
    nothing, imputers = np.zeros((0, 1), np.float32), []
    for at, rows in enumerate(replicas.members):
        imputer = Imputer(encoded, genes.activation, expansion, networks[at::count], nothing, nothing)
        imputers.append(replace(imputer, variance=imputer.measure_noise(replicas.rows[noise_sample(rows)])))
    return imputers
