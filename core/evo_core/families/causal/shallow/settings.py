"""The genes of a shallow network, and the `model` section of a config, which bounds them."""

import math
from typing import Annotated

from pydantic import Field

from evo_core.families.causal.roles import DIRECTION, CausalSettings, Direction, Genome, Width
from evo_core.families.interface import Preset
from evo_core.nn.activations import Activation
from evo_core.space.kinds import Choices, Positive, Range
from evo_core.tabular.validation import ValidationSettings


class ShallowGenome(Genome):
    """The paper's genes, and those of a modern training recipe."""

    activation: Activation
    steps: int  # of Adam
    weight_decay: float
    sparsity: float  # how strongly each input unit's weights are pulled to zero, as a group
    noise: float  # the deviation of Gaussian noise on the inputs
    dropout: float  # the share of input cells hidden in each batch
    indicators: bool  # an extra input tells which cells are missing
    bins: bool  # extra inputs ramp up across each numeric column's quantiles


class ShallowSettings(ValidationSettings, CausalSettings):
    """Cross-validation and an ensemble. A range or a list is searched, and one value fixes a gene."""

    direction: Direction | None = Field("any", description=DIRECTION)
    hidden: Range[Width] = Field((16, 128), description="Hidden units.")
    learning_rate: Range[Positive] = Field((0.003, 0.1), description="Adam's peak learning rate.")
    steps: Range[Annotated[int, Field(ge=1, le=1_000_000)]] | None = Field(
        None, description="Steps of Adam. By default up to 4,096, and fewer for a costly network."
    )
    weight_decay: Range[Positive] = Field((0.001, 3.0), description="AdamW's weight decay.")
    sparsity: Range[Positive] = Field((0.005, 0.4), description="The group lasso on each input's weights.")
    noise: Choices[Annotated[float, Field(ge=0, le=10)]] = Field(
        (0.0, 0.15, 0.4), description="The standard deviation of Gaussian noise on the inputs."
    )
    activation: Choices[Activation] = Field(("relu", "squareplus"), description="The hidden units' function.")
    dropout: Choices[Annotated[float, Field(ge=0, lt=1)]] = Field(
        (0.0, 0.1, 0.25), description="The share of input cells that training treats as missing."
    )
    indicators: Choices[bool] = Field((False, True), description="Add inputs that mark missing values.")
    bins: Choices[bool] = Field((False, True), description="Add piecewise-linear inputs for numeric columns.")
    batch_size: int | None = Field(
        None, ge=2, le=4096, description="Rows in a batch. By default 32 to 256, by the size of the table."
    )
    role_cost: float = Field(
        3.0, ge=0, description="The evidence, in nats, that each departure from the plain roles must bring."
    )
    ensemble: int = Field(10, ge=1, le=100, description="The most genomes in the final model.")


def default_batch_size(rows: int) -> int:
    """A power of two from 32 to 256, near a sixteenth of the rows."""
    return int(min(max(2 ** round(math.log2(max(rows, 1) / 16)), 32), 256))


SHALLOW = Preset(ShallowSettings, {"search": {"population": 12, "generations": 7, "elites": 2}})
