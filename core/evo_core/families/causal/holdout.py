"""The paper's fitness: train n_t times, stop early, and take the best error on the validation rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.splits import Fold, SplitSettings, hold_out, positions
from evo_core.evaluation.calibration import fit_inverse_temperature
from evo_core.families.causal.dataset import Dataset, sides
from evo_core.families.causal.genome import Genome
from evo_core.families.causal.inference import infer
from evo_core.families.causal.minibatch import plain_adam, train_in_batches
from evo_core.families.causal.networks import SILENT, Networks
from evo_core.families.causal.online import train_online
from evo_core.families.causal.paper_member import PaperMember, class_scores
from evo_core.families.causal.settings import PaperSettings
from evo_core.families.causal.stacks import stacks
from evo_core.families.interface import Fitness
from evo_core.nn.batches import column_means, row_blocks
from evo_core.randomness import stream
from evo_core.types import Floats, Indices

USUAL_EXAMPLES = 8000
STACK_WEIGHTS = 120_000  # about what the L2 cache holds
INFERENCE_CELLS = 4_000_000


def halves(keys: Indices, split: SplitSettings, seed: int) -> Fold:
    """The learning and the validation rows: a third of the table each, under the paper's test share."""
    return hold_out(positions(keys, split, stream(seed, "validation")), 0.5)


class HoldoutTrainer:
    def __init__(self, problem: Dataset[PaperSettings]) -> None:
        self.problem, self.settings, self.units = problem, problem.settings, problem.units
        self.fold = halves(problem.keys, problem.split, problem.seed)
        self.restarts = self.settings.restarts or (3 if self.units.classes else 1)
        self.epochs = self.settings.epochs or 3 * max(1, round(USUAL_EXAMPLES / 3 / len(self.fold.train)))
        self.check_every = self.settings.check_every or -(-self.epochs // 3)
        self.mean = column_means(problem.rows, self.fold.train)

    def score(self, genomes: Sequence[Genome]) -> list[Fitness]:
        fitness = np.full(len(genomes), np.inf)
        for owners, errors, _ in self._train_all(genomes):
            np.minimum.at(fitness, owners, errors)
        return list(fitness.tolist())

    def fit(self, genomes: Sequence[Genome]) -> list[Bundle | None]:
        return [self._fit(genome) for genome in genomes]

    def _fit(self, genome: Genome) -> Bundle | None:
        bests = (
            (errors.min(), nets[np.array([errors.argmin()])]) for _, errors, nets in self._train_all([genome])
        )
        error, network = min(bests, key=lambda pair: pair[0])
        if not np.isfinite(error):
            return None
        member = PaperMember(self.units, network, inverse_temperature=1.0)
        if self.units.classes:
            rows = self.problem.rows[self.fold.validation[:50_000]]
            member = replace(
                member,
                inverse_temperature=fit_inverse_temperature(member.scores(rows), self.units.labels(rows)),
            )
        return member.to_bundle()

    def _train_all(self, genomes: Sequence[Genome]) -> Iterator[tuple[Indices, Floats, Networks]]:
        """Stack by stack: each network's genome, its best validation error, and its weights at that point."""
        rates = np.array([genome.learning_rate for genome in genomes])
        keys = [key for genome in genomes for key in [self._stack_key(genome)] * self.restarts]
        for (width, *_), members in stacks(keys, lambda key: STACK_WEIGHTS // (key[0] * len(self.mean))):
            owners, restarts = np.divmod(members, self.restarts)
            networks = self.initial([genomes[owner] for owner in owners], restarts, width)
            with np.errstate(all="ignore"):  # a network that diverges keeps its infinities to itself
                errors, best = self._train(networks, rates[owners])
            yield owners, errors, best

    def _stack_key(self, genome: Genome) -> tuple[int, ...]:
        width = -(-genome.hidden // 8) * 8 if self.settings.hidden[1] > 4 else 4
        if self.settings.batch_size == 1:
            return (width,)
        return (width, *(side in part for part in (genome.roles, genome.sides) for side in "io"))

    def initial(self, genomes: Sequence[Genome], restarts: Indices, width: int) -> Networks:
        """Restart r of every genome cuts its weights from the same draw, so luck hardly separates genomes."""
        is_input, is_output = sides(self.units, genomes)
        hidden = np.array([genome.hidden for genome in genomes])
        distinct, which = np.unique(restarts, return_inverse=True)
        shape = (width, 2, len(self.mean) + 1)
        draws = [stream(self.problem.seed, "weights", int(r)).uniform(-0.5, 0.5, shape) for r in distinct]
        draw = np.array(draws, np.float32)[which]  # (networks, hidden, side, units + 1)
        live = np.arange(width) < hidden[:, None]
        weights = draw[:, :, 0, :-1] * is_input[:, None] + draw[:, :, 1, :-1] * is_output[:, None]
        return Networks(
            is_input,
            is_output,
            np.ascontiguousarray((weights * live[:, :, None]).mT),
            hidden_bias=np.where(live, draw[:, :, 0, -1], SILENT),
            output_bias=np.zeros(is_output.shape, np.float32),
            mean=np.tile(self.mean, (len(hidden), 1)),
        )

    def _train(self, networks: Networks, rates: Floats) -> tuple[Floats, Networks]:
        settings, alive = self.settings, np.arange(len(networks))
        best, least, stale = networks[alive], np.full(len(alive), np.inf), np.zeros(len(alive), int)
        adam = None if settings.batch_size == 1 else plain_adam(networks, self.units.is_target, rates)
        rng = stream(self.problem.seed, "order")
        for done in range(0, self.epochs, self.check_every):
            if not len(alive):
                break
            epochs = min(self.check_every, self.epochs - done)
            order = np.concatenate([rng.permutation(self.fold.train) for _ in range(epochs)])
            if adam is None:
                networks = train_online(networks, self.problem.rows, order, rates[alive])
            else:
                networks = train_in_batches(adam, self.problem.rows, order, settings.batch_size, self.mean)
            errors = self._validate(networks)
            improved = errors < least[alive]
            best.overwrite(alive[improved], networks[improved])
            least[alive[improved]] = errors[improved]
            stale[alive] = np.where(improved, 0, stale[alive] + 1)
            least[alive[np.isinf(errors)]] = np.inf
            going = (stale[alive] < settings.patience) & np.isfinite(errors)
            alive, networks = alive[going], networks[going]
            if adam is not None:
                adam.keep(going)
        return least, best

    def _validate(self, networks: Networks) -> Floats:
        """The share of wrong classes, or the RMSE; infinity for a network that has diverged."""
        units, totals = self.units, np.zeros(len(networks))
        sound = np.flatnonzero(networks.is_finite())
        for start in range(0, len(self.fold.validation), 2048):
            rows = self.problem.rows[self.fold.validation[start : start + 2048]]
            truth, per_network = units.truth(rows), len(rows) * sum(networks.weights.shape[1:])
            for block in row_blocks(len(sound), per_network, INFERENCE_CELLS):
                inferred = infer(networks[sound[block]], rows, units.is_target, units.targets)
                if units.classes:
                    losses = np.where(
                        np.isfinite(inferred).all(1), class_scores(inferred).argmax(1) != truth, np.inf
                    )
                else:
                    losses = np.square(units.unscale(inferred) - truth).mean(axis=1)
                totals[sound[block]] += losses.sum(axis=1)
        errors = (totals / len(self.fold.validation)) ** (1 if units.classes else 0.5)
        return np.where(networks.is_finite() & np.isfinite(errors), errors, np.inf)
