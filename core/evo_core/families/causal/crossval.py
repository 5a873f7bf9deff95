"""The default preset's fitness: cross-validated loss, plus a charge for each role that is not plain."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.splits import Fold, positions
from evo_core.evaluation.calibration import fit_inverse_temperature
from evo_core.evaluation.folds import validation_folds
from evo_core.evaluation.metrics import FOR_CLASSES, FOR_VALUES
from evo_core.families.causal.dataset import Dataset, sides
from evo_core.families.causal.design import FeatureExpansion
from evo_core.families.causal.genome import INPUT, OUTPUT, UNUSED, RichGenome
from evo_core.families.causal.member import Member
from evo_core.families.causal.minibatch import Wiring, span
from evo_core.families.causal.settings import DefaultSettings
from evo_core.families.causal.stacks import stacks
from evo_core.families.causal.structure import departures
from evo_core.families.causal.training import TrainingSet, initial_networks, train
from evo_core.families.interface import Fitness
from evo_core.randomness import stream
from evo_core.types import Floats, Indices

STACK_FLOATS = 40_000  # activations and weights of a stack; several arrays of this size must fit the L2 cache


def draw_folds(problem: Dataset[DefaultSettings], purpose: str) -> list[Fold]:
    position = positions(problem.keys, problem.split, stream(problem.seed, purpose))
    count = problem.settings.folds or 1
    if purpose == "final folds" and count > 1:
        count = max(count, 5)
    return validation_folds(position, count, problem.split)


def stack_key(genome: RichGenome) -> tuple[object, ...]:
    spans = (side in part for part in (genome.roles, genome.sides) for side in (INPUT, OUTPUT))
    shared = (genome.activation, genome.steps, genome.noise, genome.dropout, genome.indicators, genome.bins)
    return (genome.hidden, *shared, *spans)


class CrossValidator:
    def __init__(self, problem: Dataset[DefaultSettings]) -> None:
        self.problem, self.settings, self.units = problem, problem.settings, problem.units
        self.design = FeatureExpansion.learn(self.units, problem.rows)
        self.folds = draw_folds(problem, "folds")
        self.truth = self.units.truth(problem.rows)
        self.measure = (FOR_CLASSES | FOR_VALUES)[self.settings.metric or ""]

    def score(self, genomes: Sequence[RichGenome]) -> list[Fitness]:
        """All genomes meet the same folds, batches and first weights, so luck hardly separates them."""
        fitness = [np.inf] * len(genomes)
        truth = self.truth[..., np.concatenate([fold.validation for fold in self.folds])]
        for index, _, predicted in self._train_all(genomes, self.folds, [], seed_key=lambda _: "search"):
            genome = genomes[index]
            loss = self.measure(predicted, truth)
            charge = self.settings.role_cost * self._chosen_roles(genome) / truth.shape[-1]
            # A Gaussian's log loss is the logarithm of its RMSE, so nats scale an error of values.
            fitness[index] = loss + charge if self.units.classes else loss * float(np.exp(min(charge, 50)))
        return fitness

    def _chosen_roles(self, genome: RichGenome) -> int:
        """A fixed structure cannot overfit, and on a Pareto front the unused columns are the point."""
        if self.settings.structure is not None:
            return 0
        return departures(genome.roles, genome.sides) - self.settings.pareto * genome.roles.count(UNUSED)

    def fit(self, genomes: Sequence[RichGenome]) -> list[Bundle | None]:
        """On folds that the search has not seen, and once more on all the rows."""
        fresh, fitted = draw_folds(self.problem, "final folds"), list[Bundle | None]([None] * len(genomes))
        everything = [np.arange(len(self.problem.rows))]
        for index, member, predicted in self._train_all(
            genomes, fresh, everything, RichGenome.model_dump_json
        ):
            bundle = member.to_bundle()
            fitted[index] = Bundle(bundle.meta, {**bundle.arrays, "held_out": predicted})
        return fitted

    def _train_all(
        self,
        genomes: Sequence[RichGenome],
        folds: Sequence[Fold],
        more: Sequence[Indices],
        seed_key: Callable[[RichGenome], str],
    ) -> Iterator[tuple[int, Member, Floats]]:
        """For each genome that stays finite: its position, its replicas and its held-out predictions."""
        replicas = [*(fold.train for fold in folds), *more]
        training_set = TrainingSet(self.units, self.problem.rows, replicas, self.settings.batch_size or 32)
        truth = self.truth[..., np.concatenate([fold.validation for fold in folds])]
        per_unit = len(replicas) * (training_set.batch_size + len(self.units.owners))
        keys = [(genome.hidden, stack_key(genome)) for genome in genomes]
        for _, members in stacks(keys, lambda key: STACK_FLOATS // (key[0] * per_unit)):
            with np.errstate(all="ignore"):  # a network that diverges keeps its infinities to itself
                stack = self._train([genomes[index] for index in members], training_set, seed_key)
                count = len(replicas)
                parts = [stack[k::count].scores(self.problem.rows[f.validation]) for k, f in enumerate(folds)]
            for at, scores in enumerate(np.concatenate(parts, axis=-1)):
                member = stack[at * count : (at + 1) * count]
                if not (np.isfinite(scores).all() and member.networks.is_finite().all()):
                    continue
                if not self.units.classes:
                    yield int(members[at]), member, self.units.unscale(scores)
                    continue
                inverse_temperature = fit_inverse_temperature(scores, truth.astype(np.intp), member.log_prior)
                yield (
                    int(members[at]),
                    replace(member, inverse_temperature=inverse_temperature),
                    member.calibrated(scores, inverse_temperature),
                )

    def _train(
        self, genomes: Sequence[RichGenome], training_set: TrainingSet, seed_key: Callable[[RichGenome], str]
    ) -> Member:
        units, first, seed, count = self.units, genomes[0], self.problem.seed, len(training_set.replicas)
        design, plain = self.design.only(first.indicators, first.bins), len(units.owners)
        sources = design.sources(plain)
        is_input, is_output = (np.repeat(mask[:, sources], count, axis=0) for mask in sides(units, genomes))
        is_output[:, plain:] = False
        is_forward = first.direction == "forward"
        outputs = span(is_output[0, :plain], units.is_target)
        class_units = int(units.is_target.sum()) if units.classes and is_forward else 0
        wiring = Wiring(span(is_input[0], units.is_target[sources]), outputs, first.activation, class_units)

        rngs = [stream(seed, "weights", seed_key(genome)) for genome in genomes]
        networks = initial_networks(is_input, is_output, first.hidden, rngs)
        networks = train(networks, genomes, wiring, design, training_set, stream(seed, "batches"))

        variance = np.ones((len(networks), max(1, units.classes), plain), np.float32)
        log_prior = np.zeros((units.classes, 1), np.float32)
        member = Member(units, first.activation, design, networks, variance, log_prior)
        if not is_forward:
            for k, rows in enumerate(training_set.replicas):
                sample = rows[:: -(-len(rows) // 4096)]
                variance[k::count] = member[k::count].measure_noise(self.problem.rows[sample])
            if units.classes:
                log_prior[:, 0] = np.log(np.bincount(self.truth, minlength=units.classes) + 0.5)
        return member
