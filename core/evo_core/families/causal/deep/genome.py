"""What the default preset's search decides. `space.py` has the range of each gene."""

from typing import Annotated, Literal

from pydantic import Field

from evo_core.nn.activations import Activation, AnyActivation
from evo_core.types import Record

MOST_LAYERS = 8
Kind = Literal["deep", "steps", "shallow"]
NumberEmbedding = Literal["none", "piecewise", "periodic"]
TargetTransform = Literal["none", "log"]


class HiddenLayer(Record):
    width: int
    activation: AnyActivation
    dropout: float
    skip: bool  # the layer's input is added to its output


class DeepNetwork(Record):
    layers: Annotated[tuple[HiddenLayer, ...], Field(min_length=1, max_length=MOST_LAYERS)]
    embedding: NumberEmbedding
    resolution: int  # ramps or waves for each number
    category_width: int  # of the learned embeddings
    input_scales: bool  # a learned factor for each feature
    neighbours: bool  # a neighbour head
    optimiser: Literal["soap", "adam"]
    learning_rate: float
    weight_decay: float  # over the whole training, the weights would shrink by e to this power
    cell_dropout: float  # the share of input cells that training treats as missing
    reconstruction: float  # the weight of the error on those cells, which take the output role
    batch_size: int
    epochs: float


class StepLayer(Record):
    """The genes of `step_units.Growth`, but for two."""

    trees: int
    depth: int
    total_rate: float  # the learning rate times the trees, so that fewer trees still learn as much
    penalty: float
    cuts: int
    input_share: float
    row_share: float
    symmetric: bool
    smoothing: float  # rows that pull a category's mean toward the overall one


class ShallowNetwork(Record):
    """The genes of a `ShallowGenome`, but for its roles."""

    hidden: int
    learning_rate: float
    activation: Activation
    steps: int
    weight_decay: float
    sparsity: float
    noise: float
    dropout: float
    indicators: bool
    bins: bool


Body = DeepNetwork | StepLayer | ShallowNetwork
BODIES: dict[Kind, type[Body]] = {"deep": DeepNetwork, "steps": StepLayer, "shallow": ShallowNetwork}


class Architecture(Record):
    """Wiering's roles around a body of any depth."""

    roles: str  # a letter for each feature
    sides: str  # and for each target
    target_transform: TargetTransform
    body: Body

    @property
    def kind(self) -> Kind:
        return next(kind for kind, body in BODIES.items() if isinstance(self.body, body))


def in_words(genome: Architecture) -> str:
    """Such as "a network of 128 + 64 units on piecewise embeddings"."""
    match body := genome.body:
        case DeepNetwork():
            words = f"a network of {' + '.join(str(layer.width) for layer in body.layers)} units"
            words += f" on {body.embedding} embeddings" * (body.embedding != "none")
        case StepLayer():
            words = f"step units in {'symmetric ' * body.symmetric}trees of depth {body.depth}"
        case _:
            words = f"a shallow network of {body.hidden} units"
    return words + ", for the target's logarithm" * (genome.target_transform == "log")
