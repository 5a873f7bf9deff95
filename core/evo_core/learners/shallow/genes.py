"""The genes of a shallow network, and the settings that bound them."""

import math
from typing import Annotated

from pydantic import Field

from evo_core.learners.genes import NetworkSettings
from evo_core.learners.roles import Width
from evo_core.nn.activations import Activation
from evo_core.space.kinds import Choices, Positive, Range
from evo_core.types import Record


class ShallowGenes(Record):
    """The paper's genes, and those of a modern training recipe. The defaults often do well."""

    hidden: int = 32
    learning_rate: float = 0.02
    activation: Activation = "relu"
    steps: int = 256  # of Adam
    weight_decay: float = 0.3
    sparsity: float = 0.08  # how strongly each input unit's weights are pulled to zero, as a group
    noise: float = 0.15  # the deviation of Gaussian noise on the inputs
    dropout: float = 0.1  # the share of input cells hidden in each batch
    indicators: bool = False  # an extra input tells which cells are missing
    bins: bool = False  # extra inputs ramp up across each numeric column's quantiles


class ShallowSettings(NetworkSettings):
    hidden: Range[Width] = Field((16, 128), description="Hidden units of a shallow network.")
    steps: Range[Annotated[int, Field(ge=1, le=1_000_000)]] | None = Field(
        None, description="Its steps of Adam. By default up to 4,096, and fewer for a costly network."
    )
    sparsity: Range[Positive] = Field((0.005, 0.4), description="The group lasso on each of its inputs.")
    noise: Choices[Annotated[float, Field(ge=0, le=10)]] = Field(
        (0.0, 0.15, 0.4), description="The standard deviation of Gaussian noise on its inputs."
    )
    indicators: Choices[bool] = Field((False, True), description="Give it inputs that mark missing values.")
    bins: Choices[bool] = Field((False, True), description="Give it piecewise-linear inputs for numbers.")


def default_batch_size(rows: int) -> int:
    """A power of two from 32 to 256, near a sixteenth of the rows."""
    return int(min(max(2 ** round(math.log2(max(rows, 1) / 16)), 32), 256))
