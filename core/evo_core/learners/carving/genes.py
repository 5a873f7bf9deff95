"""The genes of a carved network, and the settings that bound them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evo_core.learners.carving.carve import Grouping, Rule, Start
from evo_core.nn.activations import Activation
from evo_core.nn.optimiser import Schedule
from evo_core.space.kinds import Choices, Range
from evo_core.types import Record

Pretraining = Literal["none", "autoencoder", "rbm"]

MAX_INPUTS = 4096  # carving solves a system of this size
Side = Annotated[int, Field(ge=1, le=MAX_INPUTS)]
Steps = Annotated[int, Field(ge=1, le=1_000_000)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Strength = Annotated[float, Field(ge=1e-6, le=1000)]


class CarvingGenes(Record):
    """What the search decides about a network. `CarvingSettings` describes the genes."""

    depth: int
    width: int
    taper: float = 1.0
    activation: Activation = "relu"
    components: int = 0

    start: Start = "random"
    grouping: Grouping = "neighbours"
    supervised: bool = False
    group_share: float = 0.05
    carving_penalty: float = 1.0
    gain: float = 2.0

    pretraining: Pretraining = "none"
    pretraining_steps: int = 0

    steps: int
    learning_rate: float
    weight_decay: float = 0.0
    noise: float = 0.0
    dropout: float = 0.0
    shift: int = 0

    growth: bool = False
    sparsity: float = 0.0

    @property
    def widths(self) -> list[int]:
        """With growth, these are the caps."""
        return [max(1, round(self.width * self.taper**layer)) for layer in range(self.depth)]

    @property
    def rule(self) -> Rule:
        """The genes that carving reads."""
        return Rule(self.start, self.grouping, self.group_share, self.carving_penalty, self.gain)

    def schedule(self, steps: int) -> Schedule:
        """The optimiser's schedule for this many steps."""
        return Schedule(steps, self.learning_rate, self.weight_decay)

    def idle_genes(self) -> set[str]:
        """Those that have no effect beside the others."""
        has_groups = self.start in ("ridge", "logistic")
        matters = {
            "taper": self.depth > 1,
            "grouping": has_groups,
            "supervised": self.start != "random",
            "group_share": has_groups and (self.grouping == "neighbours" or self.growth),
            "carving_penalty": has_groups,
            "gain": self.start != "random",
            "pretraining_steps": self.pretraining != "none",
            "sparsity": self.growth,
        }
        return {name for name, has_effect in matters.items() if not has_effect}


class CarvingSettings(Record):
    depth: Range[Annotated[int, Field(ge=1, le=8)]] = Field((1, 3), description="Hidden layers.")
    width: Range[Side] = Field((16, 512), description="Units of the first hidden layer; with growth, a cap.")
    taper: Choices[Fraction] = Field(
        (1.0, 0.5, 0.25), description="A layer's width over that of the one below."
    )
    activation: Choices[Activation] = Field(
        ("relu", "sigmoid", "squareplus"), description="The hidden units' function. An RBM takes sigmoid."
    )
    components: Choices[Annotated[int, Field(ge=0, le=1024)]] = Field(
        (0, 32, 64), description="Principal components that the network reads; 0 is all inputs."
    )

    start: Choices[Start] = Field(
        ("ridge", "logistic", "pair", "random"), description="How a unit's initial weights are found."
    )
    grouping: Choices[Grouping] = Field(
        ("neighbours", "clusters"), description="How the rows that a unit splits off are chosen."
    )
    supervised: Choices[bool] = Field((True, False), description="Keep each group within one class.")
    group_share: Range[Annotated[float, Field(gt=0, le=0.9)]] = Field(
        (0.005, 0.5), description="The share of the rows, or of a class, in a neighbourhood."
    )
    carving_penalty: Range[Strength] = Field((0.01, 100.0), description="The L2 penalty on a hyperplane.")
    gain: Range[Annotated[float, Field(gt=0, le=100)]] = Field(
        (0.25, 4.0), description="A carved unit's mean pre-activation inside its group."
    )

    pretraining: Choices[Pretraining] = Field(
        ("none", "autoencoder", "rbm"), description="How each layer is pre-trained without labels."
    )
    pretraining_steps: Range[Steps] | None = Field(
        None, description="Steps for each layer. By default up to 512, and fewer for a costly network."
    )

    steps: Range[Steps] | None = Field(
        None,
        description="Steps of Adam; growth takes as many again. "
        "By default up to 4,096, and fewer for a costly network.",
    )
    learning_rate: Range[Annotated[float, Field(gt=0, le=10)]] = Field(
        (0.001, 0.05), description="Adam's peak learning rate."
    )
    weight_decay: Range[Strength] = Field((0.003, 3.0), description="AdamW's weight decay.")
    noise: Choices[Annotated[float, Field(ge=0, le=10)]] = Field(
        (0.0, 0.15, 0.3, 0.5), description="The standard deviation of Gaussian noise on the inputs."
    )
    dropout: Choices[Annotated[float, Field(ge=0, lt=1)]] = Field(
        (0.0, 0.1, 0.3), description="The share of hidden units that each batch leaves out."
    )
    shift: Choices[Annotated[int, Field(ge=0, le=8)]] = Field(
        (0, 1, 2), description="Training images move by up to this many pixels."
    )

    growth: Choices[bool] = Field((False, True), description="Let each layer find its width.")
    sparsity: Range[Strength] = Field(
        (0.0003, 0.03), description="The group lasso that prunes a growing network."
    )

    batch_size: int | None = Field(
        None, ge=2, le=4096, description="Rows in a batch. By default 32 to 128, by the size of the data."
    )

    @model_validator(mode="after")
    def _rbm_has_its_units(self) -> Self:
        if set(self.pretraining) == {"rbm"} and "sigmoid" not in self.activation:
            raise ValueError("an RBM has sigmoid units, so model.activation must allow sigmoid")
        return self
