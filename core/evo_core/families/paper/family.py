"""The paper's protocol: one network for each genome, chosen on a validation set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import Field

from evo_core.batches import column_means, drawn_by_weight, row_blocks
from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import Encoder, Scaling
from evo_core.data.schema import Table
from evo_core.data.splits import Fold, SplitSettings, hold_out, positions
from evo_core.errors import Fix, UserError
from evo_core.families.interface import Findings, Fitness, Preset, TableTask
from evo_core.families.paper.inference import infer
from evo_core.families.paper.online import train_online
from evo_core.families.paper.space import Genome, PaperSpace
from evo_core.families.tabular.base import FamilyOfTables
from evo_core.learners.roles import RoleSettings, Width, unit_masks
from evo_core.nn.stack import SILENT, Networks, stacks
from evo_core.nn.stack_training import plain_adam, train_in_batches
from evo_core.plots import Topic
from evo_core.randomness import stream
from evo_core.serialisation import pack, unpack
from evo_core.space.kinds import Positive, Range, Scale
from evo_core.tabular.calibration import fit_inverse_temperature, softmax
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.decision import DecisionSettings
from evo_core.tabular.explanations import loss_rises, rows_to_shuffle, shuffled_losses
from evo_core.tabular.imputing import ImputingModel
from evo_core.tabular.record import ValidationRecord
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices, Record

USUAL_EXAMPLES = 8000
STACK_WEIGHTS = 120_000  # about what the L2 cache holds
INFERENCE_CELLS = 4_000_000
MOST_CALIBRATION_ROWS, SHUFFLED_PREDICTIONS = 50_000, 10_000


def class_scores(inferred: Floats) -> Floats:
    """Target units (..., units, rows) as a score per class, tamed where an input has run far off."""
    scores = np.arcsinh(inferred)
    return np.concatenate([-scores, scores], axis=-2) if scores.shape[-2] == 1 else scores


@dataclass(frozen=True)
class PaperEstimator:
    """One trained network."""

    encoded: EncodedSchema
    network: Networks  # a stack of one
    inverse_temperature: float  # the paper has no probabilities; this gives some, and never changes the class

    def scores(self, rows: Floats) -> Floats:
        """Uncalibrated class scores (classes, rows) of encoded rows."""
        return class_scores(self._infer(rows, self.encoded.targets))

    def predict(self, rows: Floats) -> Floats:
        """Probabilities (classes, rows), or target units (targets, rows)."""
        if self.encoded.classes:
            return softmax(self.inverse_temperature * self.scores(rows).astype(float))
        return self._infer(rows, self.encoded.targets)

    def complete(self, rows: Floats) -> Floats:
        """A target that the row gives counts as evidence, like any other known cell."""
        with np.errstate(over="ignore"):
            return np.asarray(infer(self.network, rows, np.zeros(rows.shape[1], bool))[0].T)

    def _infer(self, rows: Floats, wanted: slice) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(infer(self.network, rows, self.encoded.is_target, wanted)[0])

    def to_bundle(self) -> Bundle:
        return Bundle({"sharpness": self.inverse_temperature}, self.network.arrays())

    @classmethod
    def from_bundle(cls, encoded: EncodedSchema, bundle: Bundle) -> Self:
        """The inverse of `to_bundle`."""
        return cls(encoded, Networks.from_arrays(bundle.arrays), bundle.meta["sharpness"])


class PaperModel(ImputingModel[PaperEstimator]):
    """The best genome's one network, which both predicts and imputes."""

    def complete_values(self, values: Floats) -> Floats:
        decode, [estimator] = self.encoded.encoder.decode, self.estimators
        return self.in_blocks(lambda rows: decode(estimator.complete(rows)), values, values.shape[1])

    def to_bundle(self) -> Bundle:
        own = pack(self, without=["estimators"])
        return Bundle({"preset": "paper", **own.meta}, own.arrays).holding(
            "parts", [self.estimators[0].to_bundle()]
        )


class PaperSettings(DecisionSettings, RoleSettings):
    """Wiering's protocol. Classification is all backward unless `direction` says otherwise."""

    hidden: Range[Width] = Field((2, 8), description="Hidden units.")
    learning_rate: Range[Positive] = Field((0.005, 0.2), description="The size of a gradient step.")
    restarts: int | None = Field(
        None, ge=1, le=10_000, description="Trainings of each genome. By default 3 for classes, 1 for values."
    )
    epochs: int | None = Field(
        None, ge=1, description="Passes over the training set. By default, about 8,000 examples in all."
    )
    check_every: int | None = Field(
        None, ge=1, description="Epochs between two validations. By default a third of all."
    )
    patience: int = Field(1, ge=1, description="Validations without a new best, after which a network stops.")
    batch_size: int = Field(1, ge=1, le=4096, description="1 is the paper's online rule; more uses Adam.")
    scaling: Scaling = Field("standard", description="How numeric columns are scaled.")


PAPER = Preset(
    PaperSettings,
    {
        "search": {"population": 30, "generations": 50},
        "split": {"test": 1 / 3, "stratify": False, "copies": "ignore"},
    },
)


def halves(keys: Indices, split: SplitSettings, seed: int) -> Fold:
    """The training and the validation set: a third of the table each, under the paper's test share."""
    return hold_out(positions(keys, split, stream(seed, "validation")), 0.5)


class PaperTrainer:
    """A fitness is the least validation error of a genome's restarts, each of which stops early."""

    def __init__(self, dataset: Dataset[PaperSettings]) -> None:
        self.dataset, self.settings, self.encoded = dataset, dataset.settings, dataset.encoded
        self.fold = halves(dataset.keys, dataset.split, dataset.seed)
        self.restarts = self.settings.restarts or (3 if self.encoded.classes else 1)
        self.epochs = self.settings.epochs or 3 * max(1, round(USUAL_EXAMPLES / 3 / len(self.fold.train)))
        self.check_every = self.settings.check_every or -(-self.epochs // 3)
        self.mean = column_means(dataset.rows, self.fold.train)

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
        estimator = PaperEstimator(self.encoded, network, inverse_temperature=1.0)
        if self.encoded.classes:
            chosen = self.fold.validation[:MOST_CALIBRATION_ROWS]
            rows, weights = self.dataset.rows[chosen], self.dataset.weights_of(chosen)
            fitted = fit_inverse_temperature(
                estimator.scores(rows), self.encoded.labels(rows), weights=weights
            )
            estimator = replace(estimator, inverse_temperature=fitted)
        return estimator.to_bundle()

    def _train_all(self, genomes: Sequence[Genome]) -> Iterator[tuple[Indices, Floats, Networks]]:
        """Stack by stack: each network's genome, its best validation error, and its weights at that point."""
        rates = np.array([genome.learning_rate for genome in genomes])
        keys = [key for genome in genomes for key in [self._stack_key(genome)] * self.restarts]
        for (width, *_), places in stacks(keys, lambda key: STACK_WEIGHTS // (key[0] * len(self.mean))):
            owners, restarts = np.divmod(places, self.restarts)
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
        """Restart r of every genome cuts its weights from the same draw, so that genomes compare fairly."""
        is_input, is_output = unit_masks(self.encoded, [each.roles + each.sides for each in genomes])
        hidden = np.array([genome.hidden for genome in genomes])
        distinct, which = np.unique(restarts, return_inverse=True)
        shape = (width, 2, len(self.mean) + 1)
        draws = [stream(self.dataset.seed, "weights", int(r)).uniform(-0.5, 0.5, shape) for r in distinct]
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
        adam = None if settings.batch_size == 1 else plain_adam(networks, self.encoded.is_target, rates)
        rng = stream(self.dataset.seed, "order")
        for done in range(0, self.epochs, self.check_every):
            if not len(alive):
                break
            epochs = min(self.check_every, self.epochs - done)
            order = np.concatenate([self._epoch(rng) for _ in range(epochs)])
            if adam is None:
                networks = train_online(networks, self.dataset.rows, order, rates[alive])
            else:
                networks = train_in_batches(adam, self.dataset.rows, order, settings.batch_size, self.mean)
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

    def _epoch(self, rng: np.random.Generator) -> Indices:
        """The online rule has no weights, so a heavier row comes more often instead."""
        rows, weights = self.fold.train, self.dataset.weights_of(self.fold.train)
        return rng.permutation(rows) if weights is None else rows[drawn_by_weight(weights, len(rows), rng)]

    def _validate(self, networks: Networks) -> Floats:
        """The share of wrong classes, or the RMSE; infinity for a network that has diverged."""
        encoded, totals = self.encoded, np.zeros(len(networks))
        sound = np.flatnonzero(networks.is_finite())
        weights = self.dataset.weights_of(self.fold.validation)
        for start in range(0, len(self.fold.validation), 2048):
            rows = self.dataset.rows[self.fold.validation[start : start + 2048]]
            truth, per_network = encoded.truth(rows), len(rows) * sum(networks.weights.shape[1:])
            for block in row_blocks(len(sound), per_network, INFERENCE_CELLS):
                inferred = infer(networks[sound[block]], rows, encoded.is_target, encoded.targets)
                if encoded.classes:
                    losses = np.where(
                        np.isfinite(inferred).all(1), class_scores(inferred).argmax(1) != truth, np.inf
                    )
                else:
                    losses = np.square(encoded.unscale(inferred) - truth).mean(axis=1)
                totals[sound[block]] += (
                    losses * (1 if weights is None else weights[start : start + 2048])
                ).sum(axis=1)
        total_weight = len(self.fold.validation) if weights is None else weights.sum()
        errors = (totals / total_weight) ** (1 if encoded.classes else 0.5)
        return np.where(networks.is_finite() & np.isfinite(errors), errors, np.inf)


class PaperFamily(FamilyOfTables):
    """The preset `paper`."""

    presets = {"paper": PAPER}  # noqa: RUF012

    def settings_type(self, search: Bundle) -> type[Record]:
        return PaperSettings

    def stored(self, dataset: Dataset[PaperSettings]) -> Bundle:
        return dataset.to_bundle(preset="paper")

    def learn_encoder(self, task: TableTask, table: Table, searched: Indices, keys: Indices) -> Encoder:
        from evo_core.data.preparation import too_few

        if not table.schema.targets:
            raise UserError(
                "The paper preset needs a target.", Fix("impute without one", "preset", ("default",))
            )
        fold = halves(keys, task.split, task.seed)
        if not len(fold.train) or not len(fold.validation):
            raise UserError(too_few(task))
        scaling = PaperSettings.model_validate(task.model).scaling
        return Encoder.learn(table.schema, table.values, searched[fold.train], scaling, table.weights)

    def settle(self, dataset: Dataset[PaperSettings], task: TableTask) -> Dataset[PaperSettings]:
        direction = dataset.settings.direction or ("backward" if dataset.encoded.classes else "any")
        return replace(dataset, settings=dataset.settings.model_copy(update={"direction": direction}))

    def space(self, search: Bundle) -> PaperSpace:
        dataset = self.dataset(search)
        settings: PaperSettings = dataset.settings
        genes = {"hidden": Scale(*settings.hidden, "whole"), "learning_rate": Scale(*settings.learning_rate)}
        return PaperSpace(dataset, genes)

    def trainer(self, search: Bundle) -> PaperTrainer:
        return PaperTrainer(self.dataset(search))

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> PaperModel:
        dataset = self.dataset(search)
        encoded, held_out = dataset.encoded, halves(dataset.keys, dataset.split, dataset.seed).validation
        estimator, rows = PaperEstimator.from_bundle(encoded, fitted[0]), held_out[:MOST_CALIBRATION_ROWS]
        columns = len(encoded.schema.features)
        some = rows_to_shuffle(rows, columns, SHUFFLED_PREDICTIONS, stream(dataset.seed, "importances"))

        def predict(units: Floats) -> Floats:
            return estimator.predict(units) if encoded.classes else encoded.unscale(estimator.predict(units))

        with one_blas_thread(), np.errstate(all="ignore"):
            predicted, truth = predict(dataset.rows[rows]), dataset.answers[..., some]
            losses = shuffled_losses(
                predict,
                dataset.rows[some],
                encoded.owners,
                columns,
                truth,
                dataset.weights_of(some),
                SHUFFLED_PREDICTIONS,
            )
        record = ValidationRecord.learn(
            dataset, rows, predicted, loss_rises([losses], [1], bool(encoded.classes))
        )
        return PaperModel(encoded, [estimator], [1.0], record=record)

    def with_test_rows(self, search: Bundle, test: Bundle) -> Bundle:
        raise UserError(
            "The preset `paper` cannot be refitted: its network needs a validation set to stop on."
        )

    def load(self, model: Bundle) -> PaperModel:
        encoded = unpack(EncodedSchema, model)
        estimators = [PaperEstimator.from_bundle(encoded, model.parts("parts")[0])]
        return PaperModel(encoded, estimators, [1.0], record=unpack(ValidationRecord, model))

    def plots(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.families.paper.plots import network_plots
        from evo_core.families.tabular.plots import topics

        dataset, model = self.dataset(findings.search), findings.model
        trained = model and (model.estimators[0].network, dataset.encoded.owners)
        return topics(
            findings, dataset, lambda: network_plots(dataset.encoded.schema, findings.best, trained)
        )
