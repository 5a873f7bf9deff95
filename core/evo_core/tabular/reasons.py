"""A row's explanation as a reader wants it: the few columns that moved the prediction most."""

from evo_core.errors import number, quoted
from evo_core.types import Record


class Part(Record):
    """One column's share in a prediction."""

    column: str
    cell: str  # as the table has it; empty if it is missing
    contribution: float
    words: tuple[tuple[str, float], ...] = ()  # of a text: those that counted most, with their contributions

    def __str__(self) -> str:
        words = ", ".join(f"{quoted(word)} {share:+.3g}" for word, share in self.words)
        cell = f"= {quoted(self.cell)}" if self.cell else "is missing"
        return f"{self.contribution:+10.3g}  {self.column} {cell}" + (f" ({words})" if words else "")


class Reason(Record):
    """Why one row got its prediction: `base`, the parts and the `rest` add up to it."""

    explained: str  # a target's name, or words such as "the probability of 'yes'"
    base: float
    prediction: float
    parts: tuple[Part, ...]  # the largest first
    rest: float

    def __str__(self) -> str:
        head = f"{self.explained} is {number(self.prediction)}, where {number(self.base)} is usual"
        rest = [f"{self.rest:+10.3g}  the other columns"] if self.rest else []
        return "\n".join([head, *map(str, self.parts), *rest])
