"""The genes of a deep network, and the settings that bound them."""

from typing import Annotated, Literal

from pydantic import Field

from evo_core.learners.genes import NetworkSettings
from evo_core.learners.roles import Width
from evo_core.nn.activations import AnyActivation
from evo_core.space.kinds import Choices, Positive, Range
from evo_core.types import Record

MOST_LAYERS = 8
NumberEmbedding = Literal["none", "piecewise", "periodic"]


class HiddenLayer(Record):
    width: int
    activation: AnyActivation
    dropout: float
    skip: bool  # the layer's input is added to its output


class DeepGenes(Record):
    layers: Annotated[tuple[HiddenLayer, ...], Field(min_length=1, max_length=MOST_LAYERS)]
    embedding: NumberEmbedding
    resolution: int  # ramps or waves for each number
    category_width: int  # of the learned embeddings; with 0, features of many categories are left out
    input_scales: bool  # a learned factor for each feature
    neighbours: bool  # a neighbour head may be tried
    optimiser: Literal["soap", "adam"]
    learning_rate: float
    weight_decay: float  # over the whole training, the weights would shrink by e to this power
    cell_dropout: float  # the share of input cells that training treats as missing
    reconstruction: float  # the weight of the error on those cells, which take the output role
    batch_size: int
    epochs: float


class DeepSettings(NetworkSettings):
    layers: Range[Annotated[int, Field(ge=1, le=MOST_LAYERS)]] = Field(
        (1, 4), description="Hidden layers of a deep network."
    )
    width: Range[Width] = Field((32, 512), description="Units in each of those layers.")
    epochs: Range[Annotated[Positive, Field(le=100_000)]] | None = Field(
        None, description="Passes of a deep network over the rows. By default as many as the effort allows."
    )
    embedding: Choices[NumberEmbedding] = Field(
        ("piecewise", "none", "periodic"), description="How a deep network reads numbers."
    )
    neighbours: bool | Literal["rows"] = Field(
        True,
        description="Allow neighbour heads, whose prototypes each stand for at least five rows. With `rows` "
        "they are more accurate, but the model holds encoded training rows and their targets.",
    )
