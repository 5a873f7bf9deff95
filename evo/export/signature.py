"""What an exported model takes: an input for each feature."""

from typing import Literal, NamedTuple, Self

from evo_core.data.schema import Column
from evo_core.data.values import usual_day_first


class Input(NamedTuple):
    """One input of the graph, of the shape (rows,)."""

    name: str
    type: Literal["float64", "string"]
    unit: str  # of a number, such as "kg", "%" or "days"; empty if training showed none
    meaning: str  # what it takes, in words

    @classmethod
    def of(cls, column: Column) -> Self:
        """The input for a feature."""
        if column.kind != "numeric":
            return cls(column.name, "string", "", 'a category as a string; "" if missing')
        if column.is_date:
            own = {True: " or 31/01/2024", False: " or 01/31/2024", None: ""}[usual_day_first(column)]
            meaning = f'a date as a string, like 2024-01-31{own}, with or without a time; "" if missing'
            return cls(column.name, "string", "", meaning)
        unit = "days" if column.clock else column.unit
        example = {"days": ", so 0.5 for 12:00", "%": ", so 80 for 80%"}.get(unit, "")
        return cls(
            column.name, "float64", unit, f"a number{f' in {unit}' if unit else ''}{example}; NaN if missing"
        )
