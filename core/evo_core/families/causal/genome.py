"""What the search decides about a causal network."""

from typing import Literal

from evo_core.nn.activations import Activation
from evo_core.types import Record

INPUT, OUTPUT, UNUSED = "i", "o", "-"
Role = Literal["input", "output", "unused"]
LETTERS: dict[Role, str] = {"input": INPUT, "output": OUTPUT, "unused": UNUSED}
ROLES = {letter: role for role, letter in LETTERS.items()}


class Genome(Record):
    """The paper's genes."""

    roles: str  # a letter per feature: FI is "i", FO is "o", and "-" is unused
    sides: str  # a letter per target: TI is "i" and TO is "o"
    hidden: int
    learning_rate: float

    @property
    def direction(self) -> Literal["forward", "backward", "mixed"]:
        if INPUT not in self.sides:
            return "forward"
        return "mixed" if OUTPUT in self.sides else "backward"


class RichGenome(Genome):
    """The default preset's further genes."""

    activation: Activation
    steps: int  # of Adam
    weight_decay: float
    sparsity: float  # how strongly each input unit's weights are pulled to zero, as a group
    noise: float  # the deviation of Gaussian noise on the inputs
    dropout: float  # the share of input cells hidden in each batch
    indicators: bool  # an extra input tells which cells are unknown
    bins: bool  # extra inputs ramp up across each numeric column's quantiles
