"""Imputation with shallow networks.

No column can be on both sides of one network. So the columns are dealt into groups, and each group is the
output side of one network of a panel, with all the other columns as its inputs.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evo_core.batches import row_blocks
from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.families.causal.minibatch import Wiring
from evo_core.families.causal.shallow.estimator import (
    FeatureExpansion,
    ShallowEstimator,
    drive,
    explain,
    respond,
)
from evo_core.families.causal.shallow.settings import ShallowGenome, ShallowSettings
from evo_core.families.causal.shallow.space import ShallowSpace
from evo_core.families.causal.shallow.training import TrainingSet, initial_networks, noise_sample, train
from evo_core.families.interface import Fitness
from evo_core.randomness import stream
from evo_core.tabular.dataset import Dataset
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices

MOST_GROUPS = 10
PASSES = 3


def as_features(encoded: EncodedSchema) -> EncodedSchema:
    """To the panel, a target is a column like any other."""
    return replace(
        encoded, schema=encoded.schema.model_copy(update={"features": encoded.schema.columns, "targets": ()})
    )


def complete(panel: ShallowEstimator, rows: Floats) -> Floats:
    """`rows` with each missing unit read from the network that has it as an output."""
    networks, plain = panel.networks, slice(rows.shape[1])
    filled = rows.copy()
    for block in row_blocks(len(rows), sum(networks.weights.shape[1:]), 60_000):
        cells, start = (
            np.ascontiguousarray(rows[block].T),
            drive(networks, panel.expansion.expand(rows[block])),
        )
        unknown = np.isnan(cells)
        precision = (networks.is_output[:, plain, None] & ~unknown) / panel.variance[:, 0, :, None]
        free = networks.is_input[:, plain, None] & unknown
        _, final = explain(networks, panel.activation, start, free, cells, precision)
        filled[block] = np.where(unknown, own_outputs(panel, final), cells).T
    return filled


def guess(panel: ShallowEstimator, rows: Floats) -> Floats:
    """A quick `complete`, by forward passes alone. Each pass reads what the last one filled in."""
    filled = rows.copy()
    for block in row_blocks(len(rows), sum(panel.networks.weights.shape[1:]), 60_000):
        for _ in range(PASSES):
            outputs = own_outputs(panel, drive(panel.networks, panel.expansion.expand(filled[block])))
            filled[block] = np.where(np.isnan(rows[block]), outputs.T, rows[block])
    return filled


def own_outputs(panel: ShallowEstimator, drive: Floats) -> Floats:
    """(units, rows): each unit as the network that has it as an output gives it."""
    plain = slice(len(panel.encoded.owners))
    outputs, _ = respond(panel.networks, panel.activation, drive, plain)
    return np.asarray((outputs * panel.networks.is_output[:, plain, None]).sum(axis=0))


def imputation_rmse(panels: Sequence[ShallowEstimator], row_sets: Sequence[Floats]) -> float:
    """How well each known unit follows from the columns outside its group.

    Returns:
        The RMSE over all their known cells, in scaled units.
    """
    squares, cells = 0.0, 0
    for panel, rows in zip(panels, row_sets, strict=True):
        cells += int((~np.isnan(rows)).sum())
        for block in row_blocks(len(rows), sum(panel.networks.weights.shape[1:]), 60_000):
            outputs = own_outputs(panel, drive(panel.networks, panel.expansion.expand(rows[block])))
            errors = np.where(np.isnan(rows[block]), 0, outputs.T - rows[block])
            squares += float(np.square(errors, dtype=float).sum())
    return float(np.sqrt(squares / max(1, cells)))


class CompletionTrainer:
    """The trainer of a run without a target. A fitness is the cross-validated `imputation_rmse`."""

    def __init__(self, dataset: Dataset[ShallowSettings]) -> None:
        self.dataset, self.encoded = dataset, as_features(dataset.encoded)
        self.expansion = FeatureExpansion.learn(self.encoded, dataset.rows)
        self.folds = dataset.folds(dataset.settings.folds)

    def score(self, genomes: Sequence[ShallowGenome]) -> list[Fitness]:
        """All genomes meet the same folds, column groups and random stream."""
        folds, keys = self.folds, ["search"] * len(genomes)
        if self.dataset.format == 1:  # new scores must compare with the stored ones
            folds, keys = folds[:1], [genome.model_dump_json() for genome in genomes]
        training = [fold.train for fold in folds]
        validation = [self.dataset.rows[fold.validation] for fold in folds]
        with np.errstate(all="ignore"):
            panels = (self.panels(genome, training, key) for genome, key in zip(genomes, keys, strict=True))
            errors = [imputation_rmse(each, validation) for each in panels]
        return [error if np.isfinite(error) else np.inf for error in errors]

    def fit(self, genomes: Sequence[ShallowGenome]) -> list[Bundle | None]:
        with np.errstate(all="ignore"):
            panels = [self.final_panel(genome) for genome in genomes]
        return [panel.to_bundle() if panel.networks.is_finite().all() else None for panel in panels]

    def final_panel(self, genome: ShallowGenome) -> ShallowEstimator:
        """A panel from all the rows. Its groups are its own, so that those of an ensemble differ."""
        return self.panels(genome, [np.arange(len(self.dataset.rows))], genome.model_dump_json())[0]

    def panels(
        self,
        genome: ShallowGenome,
        row_sets: Sequence[Indices],
        seed_key: str,
        most_groups: int = MOST_GROUPS,
    ) -> list[ShallowEstimator]:
        """Train a genome's panels in one stack."""
        encoded, dataset, count = self.encoded, self.dataset, len(row_sets)
        expansion, plain = self.expansion.only(genome.indicators, genome.bins), len(encoded.owners)
        sources, rng = expansion.sources(plain), stream(dataset.seed, "panel", seed_key)
        groups = np.array([rng.permutation(len(encoded.schema.columns)) for _ in row_sets]) % most_groups
        is_own = groups[:, encoded.owners[sources]] == np.arange(groups.max() + 1)[:, None, None]
        is_own = np.ascontiguousarray(is_own.reshape(-1, len(sources)))  # (groups × panels, units)
        is_output = is_own & (np.arange(len(sources)) < plain)

        networks = initial_networks(~is_own, is_output, genome.hidden, [rng])
        wiring = Wiring(np.arange(len(sources)), np.arange(plain), genome.activation)
        training_set = TrainingSet(encoded, dataset.rows, row_sets, dataset.settings.batch_size or 32)
        networks = train(networks, [genome], wiring, expansion, training_set, rng)
        nothing, panels = np.zeros((0, 1), np.float32), []
        for k, rows in enumerate(row_sets):
            panel = ShallowEstimator(
                encoded, genome.activation, expansion, networks[k::count], nothing, nothing
            )
            panels.append(replace(panel, variance=panel.measure_noise(dataset.rows[noise_sample(rows)])))
        return panels


def plain_panel(dataset: Dataset[ShallowSettings]) -> ShallowEstimator:
    """A panel with the usual genes, for a model whose search had a target and so looked for none."""
    usual = ShallowSettings(batch_size=dataset.settings.batch_size, dropout=(0.1,))
    completion = replace(dataset, settings=usual, encoded=as_features(dataset.encoded))
    with one_blas_thread():
        return CompletionTrainer(completion).final_panel(ShallowSpace(completion).plain())
