"""The `model` section of a config, for each of the two presets."""

from typing import Annotated, Literal

from pydantic import Field

from evo_core.data.encoding import Scaling
from evo_core.evaluation.metrics import ClassMeasure, ValueMeasure
from evo_core.families.causal.genome import Role
from evo_core.families.interface import Preset
from evo_core.genes.kinds import Choices, Positive, Range
from evo_core.nn.activations import Activation
from evo_core.types import Record

Width = Annotated[int, Field(ge=1, le=1024)]
Direction = Literal["forward", "backward", "any"]


class CausalSettings(Record):
    direction: Direction | None = None  # which sides the targets may take
    structure: Literal["forward", "backward"] | dict[str, Role] | None = None  # fixes all the roles
    pareto: bool = False  # minimise the number of columns used as well


class PaperSettings(CausalSettings):
    """Wiering's protocol. Classification is all backward unless `direction` says otherwise."""

    hidden: Range[Width] = (2, 8)
    learning_rate: Range[Positive] = (0.005, 0.2)
    restarts: int | None = Field(None, ge=1, le=10_000)  # n_t: 3 for classes, 1 for regression
    epochs: int | None = Field(None, ge=1)  # by default, enough to present about 8,000 examples
    check_every: int | None = Field(None, ge=1)  # epochs between looks at the validation rows; a third of all
    patience: int = Field(1, ge=1)  # looks without a new best, after which a network stops
    batch_size: int = Field(1, ge=1, le=4096)  # 1 is the paper's rule; more is Adam
    scaling: Scaling = "standard"


class DefaultSettings(CausalSettings):
    """Cross-validation and an ensemble. None is settled from the size of the table."""

    direction: Direction | None = "any"
    hidden: Range[Width] = (16, 128)
    learning_rate: Range[Positive] = (0.003, 0.1)
    steps: Range[Annotated[int, Field(ge=1, le=1_000_000)]] | None = None
    weight_decay: Range[Positive] = (0.001, 3.0)
    sparsity: Range[Positive] = (0.005, 0.4)
    noise: Choices[Annotated[float, Field(ge=0, le=10)]] = (0.0, 0.15, 0.4)
    activation: Choices[Activation] = ("relu", "squareplus")
    dropout: Choices[Annotated[float, Field(ge=0, lt=1)]] = (0.0, 0.1, 0.25)
    indicators: Choices[bool] = (False, True)
    bins: Choices[bool] = (False, True)
    metric: ClassMeasure | ValueMeasure | None = None  # log loss for classes, RMSE for values
    folds: int | None = Field(None, ge=1, le=20)  # 1 validates on a fifth of the rows
    batch_size: int | None = Field(None, ge=2, le=4096)
    role_cost: float = Field(3.0, ge=0)  # nats of evidence that a departure from the plain roles must bring
    ensemble: int = Field(10, ge=1, le=100)  # the most genomes in the final model


PRESETS = {
    "default": Preset(DefaultSettings, {"search": {"population": 12, "generations": 7, "elites": 2}}),
    "shallow": Preset(DefaultSettings, {"search": {"population": 12, "generations": 7, "elites": 2}}),
    "paper": Preset(
        PaperSettings,
        {"search": {"population": 30, "generations": 50}, "split": {"test": 1 / 3, "stratify": False}},
    ),
}
