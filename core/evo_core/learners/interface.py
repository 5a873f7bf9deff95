"""A learner: all that the table pipeline knows of a kind of model.

Folds, weights, ensembles, calibration, intervals and explanations are the pipeline's. Whatever a learner
computes must follow from its arguments alone, so that any cluster gives the same answer.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from numpy.random import Generator
from pydantic import BaseModel

from evo_core.bundle import Bundle
from evo_core.learners.layout import Layout
from evo_core.learners.rows import FeatureRows, TrainingSet
from evo_core.serialisation import pack
from evo_core.types import Floats, Indices, Record

if TYPE_CHECKING:
    from evo_core.learners.tensors import TensorRows
    from evo_core.onnx_graph import Tensor
    from evo_core.plots import Layer

Genes = TypeVar("Genes", bound=BaseModel)


@dataclass(frozen=True)
class Problem:
    """What a run asks of its learners.

    Args:
        layout: The table's own features.
        rows: How many the search has.
        settings: The keys of the config's section `model` that the user has set.
        effort: The run's.
        has_gaps: Whether some feature is missing in some row.
        has_unlabelled: Whether there are rows without a target.
        image_shape: Height, width and channels if the features are pixels, and else empty.
    """

    layout: Layout
    rows: int
    settings: Mapping[str, Any]
    effort: float = 1.0
    has_gaps: bool = True
    has_unlabelled: bool = False
    image_shape: tuple[int, ...] = ()


class Shape(NamedTuple):
    """The size of one training, from which its cost follows.

    Args:
        rows: The training rows.
        levels: (features,) each one's number of categories, or 0 for a number.
        units: The features' number, with categories one-hot.
        outputs: The classes or the targets.
        input_share: The share of the columns that are inputs.
        output_share: The share of them that are outputs.
        infers: Whether a target is an input.
    """

    rows: int
    levels: Indices
    units: int
    outputs: int
    input_share: float = 1.0
    output_share: float = 0.0
    infers: bool = False


class Course(NamedTuple):
    """Which part of its training a model is to get.

    Args:
        until: Where to stop, as a share of the training that the genes ask for. It can exceed 1.
        done: The share that `start` has had.
        start: The model to go on from, which must stay as it is. Only a learner that `resumes` is given one.
    """

    until: float = 1.0
    done: float = 0.0
    start: Any = None

    @property
    def rate_share(self) -> float:
        """What to multiply a learning rate by: a model that has little left to learn is shaken less."""
        return float((1 - self.done / self.until) ** 0.5)

    def steps(self, total: float) -> int:
        """Return how many steps are due.

        Args:
            total: The steps that the genes ask for.
        """
        return max(1, round(self.until * total) - round(self.done * total))


class Predictor(ABC):
    """A fitted model. It needs `scores`, and `to_bundle` unless it is a dataclass of arrays and numbers."""

    @abstractmethod
    def scores(self, rows: FeatureRows) -> Floats:
        """Return (rows, outputs): each class's logit or log probability, or the standardised targets.

        Args:
            rows: The rows to predict.
        """

    def to_bundle(self) -> Bundle:
        """Return all that `Learner.load` needs. It is handed on, so it must hold no training row."""
        return pack(self)

    def stages(self, rows: FeatureRows, shares: Sequence[float]) -> Iterator[Floats]:
        """Return in turn the scores of shorter trainings. Only a learner that `stops_early` needs this.

        Args:
            rows: The rows to predict.
            shares: Rising shares of this model's training.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method `stages`.")

    def hidden(self, rows: FeatureRows, depth: int) -> Floats:
        """Return the activations (rows, units). Only a learner with `neighbour_layers` needs this.

        Args:
            rows: The rows to predict.
            depth: After how many layers.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method `hidden`.")

    def onnx(self, rows: TensorRows) -> Tensor:
        """Return `scores` as nodes of a graph, in float64. Without this, a model with it cannot be exported.

        Args:
            rows: Their tensors take NumPy's arithmetic, such as `rows.units.filled(0) @ weights + bias`, and
                any ONNX operator, such as `x.op("Tanh")`.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method `onnx`.")

    def onnx_hidden(self, rows: TensorRows, depth: int) -> Tensor:
        """Return `hidden` as nodes of a graph. Only a learner with `neighbour_layers` needs this.

        Args:
            rows: As for `onnx`.
            depth: After how many layers.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method `onnx_hidden`.")

    def joined(self, others: Sequence[Self]) -> Self | None:
        """Return one quicker model that gives the mean of several, or None if there is none.

        Args:
            others: Models of the same genes as this one, from other seeds.
        """
        return None

    def layers(self) -> Sequence[Layer]:
        """Return the hidden layers, for the report's drawing."""
        return ()


class Learner(ABC, Generic[Genes]):
    """A kind of model for tables. A subclass needs `genes`, `fit` and `load`; then `register_learner` it.

    Args:
        problem: The table and the settings of the run.
    """

    genes: ClassVar[type[BaseModel]]  # its fields' types and bounds are what the search decides
    settings_type: ClassVar[type[Record]] = Record  # the keys of the section `model` that it reads
    resumes: ClassVar[bool] = False  # whether `fit` goes on from `course.start`
    is_random: ClassVar[bool] = True  # whether another seed gives another model, so that averaging pays
    stops_early: ClassVar[bool] = False  # whether a shorter training is the beginning of a longer one
    has_roles: ClassVar[bool] = False  # whether targets can be inputs, and features outputs
    imputes: ClassVar[bool] = False  # whether it learns a table without a target, and scores all its units
    quick: ClassVar[Mapping[str, Any] | None] = None  # genes of a model on which to try constructed columns
    constant: ClassVar[BaseModel | None] = None  # genes of a model that ignores the features

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        own = {
            key: value for key, value in problem.settings.items() if key in self.settings_type.model_fields
        }
        self.settings: Any = self.settings_type.model_validate(own)

    @abstractmethod
    def fit(self, genes: Genes, data: TrainingSet, course: Course, rng: Generator) -> Predictor:
        """Return a trained model. One that has diverged is found out by its scores.

        Args:
            genes: What to train.
            data: What to learn from.
            course: How far to train, and from what.
            rng: The only source of randomness.
        """

    @classmethod
    @abstractmethod
    def load(cls, bundle: Bundle, layout: Layout) -> Predictor:
        """Return a stored model.

        Args:
            bundle: What its `to_bundle` gave.
            layout: The features that it was trained on.
        """

    def fit_together(
        self, genes: Genes, sets: Sequence[TrainingSet], courses: Sequence[Course], rng: Generator
    ) -> Sequence[Predictor]:
        """Return a model for each fold of a small table. Override this if they train quicker together.

        Args:
            genes: What to train.
            sets: Each fold's rows.
            courses: Each fold's. They differ only in `start`.
            rng: The only source of randomness.
        """
        return [self.fit(genes, *each) for each in zip(sets, courses, rng.spawn(len(sets)), strict=True)]

    def ranges(self) -> Mapping[str, Any]:
        """Return how genes vary, where their fields do not say: see `genes=` of `ModelSpace`."""
        return {}

    def starts(self) -> Sequence[Mapping[str, Any]]:
        """Return the genes to try first, the most promising first. Those left out take their middles."""
        return [{}]

    def share(self) -> float:
        """Return how much of the search this learner should get, in proportion to the others."""
        return 1.0

    def affordable(self, genes: Genes, shape: Shape, seconds: float) -> Genes:
        """Return the genes to try in the place of newly bred ones, cut down to what may be spent.

        Args:
            genes: Valid genes.
            shape: The size of a training.
            seconds: What it may cost.
        """
        return genes

    def is_length_open(self) -> bool:
        """Return whether training may go past what the genes say, which a setting may have fixed."""
        return self.resumes

    def seconds(self, genes: Genes, shape: Shape) -> float:
        """Return the time of one training on a nominal core. It is counted, and never read from a clock.

        Args:
            genes: What is trained.
            shape: The size of the training.
        """
        return 0.01 + 1e-6 * shape.rows * len(shape.levels)

    def prediction_seconds(self, genes: Genes, shape: Shape) -> float:
        """Return the time that one row of a large table takes, counted likewise.

        Args:
            genes: What was trained.
            shape: The size of the training.
        """
        return 2e-6

    def parameters(self, genes: Genes, shape: Shape) -> int | None:
        """Return the model's size if `model.pareto` should minimise that, and not the columns in use.

        Args:
            genes: What is trained.
            shape: The size of the training.
        """
        return None

    def neighbour_layers(self, genes: Genes) -> Sequence[int]:
        """Return the depths at which a neighbour head may be tried.

        Args:
            genes: What is trained.
        """
        return ()

    @classmethod
    def words(cls, genes: Genes) -> str:
        """Return an architecture in a few words, such as "a network of 128 + 64 units".

        Args:
            genes: What is trained.
        """
        return f"{cls.__name__} with " + ", ".join(f"{name} {value}" for name, value in genes)

    @classmethod
    def facts(cls, genes: Genes) -> Mapping[str, str]:
        """Return what `result.json` should say of the best genome, beside its `words`.

        Args:
            genes: What is trained.
        """
        return {}
