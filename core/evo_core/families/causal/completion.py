"""Pattern completion under the default preset.

No column can be on both sides of one network. So the columns are dealt into groups, and each group is the
output side of one network of a panel, with all the other columns as its inputs.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.families.causal.crossval import draw_folds
from evo_core.families.causal.dataset import Dataset
from evo_core.families.causal.design import FeatureExpansion
from evo_core.families.causal.evidence import drive, explain, respond
from evo_core.families.causal.genome import RichGenome
from evo_core.families.causal.member import Member
from evo_core.families.causal.minibatch import Wiring
from evo_core.families.causal.settings import DefaultSettings
from evo_core.families.causal.training import TrainingSet, initial_networks, train
from evo_core.families.interface import Fitness
from evo_core.nn.batches import row_blocks
from evo_core.randomness import stream
from evo_core.types import Floats, Indices

MOST_GROUPS = 10


def as_features(units: EncodedSchema) -> EncodedSchema:
    """To the panel, a target is a column like any other."""
    return replace(
        units, schema=units.schema.model_copy(update={"features": units.schema.columns, "targets": ()})
    )


def complete(panel: Member, rows: Floats) -> Floats:
    """`rows` with each unknown unit read from the network that has it as an output."""
    networks, plain = panel.networks, slice(rows.shape[1])
    filled = rows.copy()
    for block in row_blocks(len(rows), sum(networks.weights.shape[1:]), 60_000):
        cells, start = np.ascontiguousarray(rows[block].T), drive(networks, panel.design.expand(rows[block]))
        unknown = np.isnan(cells)
        precision = (networks.is_output[:, plain, None] & ~unknown) / panel.variance[:, 0, :, None]
        free = networks.is_input[:, plain, None] & unknown
        _, final = explain(networks, panel.activation, start, free, cells, precision)
        filled[block] = np.where(unknown, _own_outputs(panel, final), cells).T
    return filled


def _own_outputs(panel: Member, drive: Floats) -> Floats:
    plain = slice(len(panel.units.owners))
    outputs, _ = respond(panel.networks, panel.activation, drive, plain)
    return np.asarray((outputs * panel.networks.is_output[:, plain, None]).sum(axis=0))


def leave_one_out_rmse(panel: Member, rows: Floats) -> float:
    """How well each known unit follows from the columns outside its group, in scaled units."""
    squares = 0.0
    for block in row_blocks(len(rows), sum(panel.networks.weights.shape[1:]), 60_000):
        outputs = _own_outputs(panel, drive(panel.networks, panel.design.expand(rows[block])))
        errors = np.where(np.isnan(rows[block]), 0, outputs.T - rows[block])
        squares += float(np.square(errors, dtype=float).sum())
    return float(np.sqrt(squares / max(1, (~np.isnan(rows)).sum())))


class CompletionTrainer:
    def __init__(self, problem: Dataset[DefaultSettings]) -> None:
        self.problem, self.units = problem, as_features(problem.units)
        self.design = FeatureExpansion.learn(self.units, problem.rows)
        self.fold = draw_folds(problem, "folds")[0]

    def score(self, genomes: Sequence[RichGenome]) -> list[Fitness]:
        rows = self.problem.rows[self.fold.validation]
        with np.errstate(all="ignore"):
            errors = [leave_one_out_rmse(self.panel(genome, self.fold.train), rows) for genome in genomes]
        return [error if np.isfinite(error) else np.inf for error in errors]

    def fit(self, genomes: Sequence[RichGenome]) -> list[Bundle | None]:
        with np.errstate(all="ignore"):
            panels = [self.panel(genome, np.arange(len(self.problem.rows))) for genome in genomes]
        return [panel.to_bundle() if panel.networks.is_finite().all() else None for panel in panels]

    def panel(self, genome: RichGenome, learn: Indices) -> Member:
        units, problem = self.units, self.problem
        design, plain = self.design.only(genome.indicators, genome.bins), len(units.owners)
        columns, sources = len(units.schema.columns), design.sources(plain)
        rng = stream(problem.seed, "panel", genome.model_dump_json())
        groups = rng.permutation(columns) % MOST_GROUPS
        is_own = groups[units.owners[sources]] == np.arange(groups.max() + 1)[:, None]
        is_output = is_own & (np.arange(len(sources)) < plain)

        networks = initial_networks(~is_own, is_output, genome.hidden, [rng])
        wiring = Wiring(np.arange(len(sources)), np.arange(plain), genome.activation)
        training_set = TrainingSet(units, problem.rows, [learn], problem.settings.batch_size or 32)
        networks = train(networks, [genome], wiring, design, training_set, rng)
        nothing = np.zeros((0, 1), np.float32)
        panel = Member(units, genome.activation, design, networks, nothing, nothing)
        return replace(panel, variance=panel.measure_noise(problem.rows[learn[:: -(-len(learn) // 4096)]]))
