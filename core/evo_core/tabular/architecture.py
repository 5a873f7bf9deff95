"""A genome of the table pipeline, in the one form that all presets share."""

from pydantic import BaseModel

from evo_core.learners.roles import UNUSED, plain_role
from evo_core.nn.neighbours import NEIGHBOURS
from evo_core.tabular.settings import TargetTransform
from evo_core.types import Record


class Architecture(Record):
    """A learner with its genes, the columns that it reads, and Wiering's role for each."""

    learner: str
    genes: str  # as JSON; empty where an old model did not keep them
    roles: str  # a letter for each of the table's features
    sides: str  # and for each target
    target_transform: TargetTransform = "none"
    formulas: tuple[str, ...] = ()  # its constructed columns
    sample: int = 0  # the most rows that a trial trains on; 0 is all

    def genes_as(self, kind: type[BaseModel]) -> BaseModel:
        return kind.model_validate_json(self.genes)

    def roles_among(self, formulas: list[str]) -> str:
        """The roles, followed by one for each constructed number, given by its formula."""
        plain = plain_role(self.sides)
        return self.roles + "".join(plain if formula in self.formulas else UNUSED for formula in formulas)


class Head(Record):
    """What validation settles about a genome, from a few choices that need no further training."""

    stage: float = 1.0  # the share of its training after which it stops
    layer: int | None = None  # neighbours are sought after so many layers; None is without them
    count: int = NEIGHBOURS  # how many of them vote
    power: float = 0.0  # their weights fall with this power of the distance
    own_weight: float = 1.0  # of the network's answer, beside theirs
