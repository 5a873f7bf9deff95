"""What the search decides about a deep network. `settings.py` explains the genes."""

from typing import Literal

from evo_core.families.carving.carve import Rule, Start
from evo_core.families.carving.groups import Grouping
from evo_core.nn.activations import Activation
from evo_core.nn.optimiser import Schedule
from evo_core.types import Record

Pretraining = Literal["none", "autoencoder", "rbm"]


class Genome(Record):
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
        return Rule(self.start, self.grouping, self.group_share, self.carving_penalty, self.gain)

    def course(self, steps: int) -> Schedule:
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
