"""The `data` and `model` sections of a config. A range or a list is searched, and one value fixes a gene."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from evo_core.data.limits import MAX_ROWS, MIN_ROWS
from evo_core.data.settings import TableSettings
from evo_core.data.splits import SplitSettings
from evo_core.evaluation.metrics import ClassMeasure, ValueMeasure
from evo_core.families.carving.carve import Start
from evo_core.families.carving.genome import Pretraining
from evo_core.families.carving.groups import Grouping
from evo_core.families.interface import Preset, Task
from evo_core.genes.kinds import Choices, Range
from evo_core.nn.activations import Activation
from evo_core.types import Record

MAX_INPUTS = 4096  # carving solves a system of this size
Side = Annotated[int, Field(ge=1, le=MAX_INPUTS)]
Steps = Annotated[int, Field(ge=1, le=1_000_000)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Strength = Annotated[float, Field(ge=1e-6, le=1000)]


class CarvingData(TableSettings):
    """A table, or an `.npz` file of arrays."""

    train_rows: int | None = Field(None, ge=MIN_ROWS, le=MAX_ROWS)  # learn from a sample of this many
    # Height, width and perhaps channels: says that the feature columns are pixels, line by line.
    image_shape: Annotated[tuple[Side, ...], Field(min_length=2, max_length=3)] | None = None


class CarvingSettings(Record):
    """None is settled from the size of the data."""

    depth: Range[Annotated[int, Field(ge=1, le=8)]] = (1, 3)  # hidden layers
    width: Range[Annotated[int, Field(ge=1, le=4096)]] = (16, 512)  # of the first one
    taper: Choices[Fraction] = (1.0, 0.5, 0.25)  # a layer's width over that of the layer below
    activation: Choices[Activation] = ("relu", "sigmoid", "squareplus")
    components: Choices[Annotated[int, Field(ge=0, le=1024)]] = (0, 32, 64)  # principal ones; 0 is all inputs

    start: Choices[Start] = ("ridge", "logistic", "pair", "random")
    grouping: Choices[Grouping] = ("neighbours", "clusters")
    supervised: Choices[bool] = (True, False)
    group_share: Range[Annotated[float, Field(gt=0, le=0.9)]] = (0.005, 0.5)
    carving_penalty: Range[Strength] = (0.01, 100.0)
    gain: Range[Annotated[float, Field(gt=0, le=100)]] = (0.25, 4.0)

    pretraining: Choices[Pretraining] = ("none", "autoencoder", "rbm")
    pretraining_steps: Range[Steps] | None = None  # for each layer

    steps: Range[Steps] | None = None  # of Adam; growth takes as many again
    learning_rate: Range[Annotated[float, Field(gt=0, le=10)]] = (0.001, 0.05)
    weight_decay: Range[Strength] = (0.003, 3.0)
    noise: Choices[Annotated[float, Field(ge=0, le=10)]] = (0.0, 0.15, 0.3, 0.5)  # Gaussian, on the inputs
    dropout: Choices[Annotated[float, Field(ge=0, lt=1)]] = (0.0, 0.1, 0.3)  # of hidden units
    shift: Choices[Annotated[int, Field(ge=0, le=8)]] = (0, 1, 2)  # images move by up to this many pixels

    growth: Choices[bool] = (False, True)
    sparsity: Range[Strength] = (0.0003, 0.03)  # the group penalty that prunes a growing network

    metric: ClassMeasure | ValueMeasure | None = None  # log loss for classes, RMSE for values
    folds: int | None = Field(None, ge=1, le=20)  # 1 validates on a fifth of the rows
    batch_size: int | None = Field(None, ge=2, le=4096)
    ensemble: int = Field(5, ge=1, le=100)  # the most networks in the final model
    pareto: bool = False  # minimise the number of parameters as well

    @model_validator(mode="after")
    def _rbm_has_its_units(self) -> Self:
        if set(self.pretraining) == {"rbm"} and "sigmoid" not in self.activation:
            raise ValueError("an RBM has sigmoid units, so model.activation must allow sigmoid")
        return self


CarvingTask = Task[CarvingData, SplitSettings]
PRESETS = {
    "default": Preset(
        CarvingSettings, {"search": {"population": 12, "generations": 6, "elites": 2}}, data=CarvingData
    )
}
