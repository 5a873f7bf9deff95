"""What a table's columns mean. A layout is stored with every model, so its fields are a file format."""

import numpy as np

from evo_core.data.schema import Column
from evo_core.families.interventions.rows import Levels, starts
from evo_core.types import Floats, Mask, Record

JOINER = "+"  # between the actions of a combination
NO_ACTION = "none"
UNKNOWN_LEVEL = "unknown"
DOUBT = 0.01  # that an action sets its target to the declared value


class Variable(Record):
    column: Column
    labels: tuple[str, ...]  # of its levels
    values: tuple[float, ...] = ()  # of a numeric column: each level's number, or each bin's median
    cuts: tuple[float, ...] = ()  # the upper end of each bin but the last, if it is binned
    has_unknown: bool = False  # whether its last level stands for a missing value

    @property
    def name(self) -> str:
        return self.column.name


class Action(Record):
    name: str
    # Each variable that it acts on, with the level that it sets if that is declared. None is not known.
    targets: tuple[tuple[int, int | None], ...] | None = None

    @property
    def is_declared(self) -> bool:
        """Whether all that it does is known without a row."""
        return bool(self.targets) and all(level is not None for _, level in self.targets or ())


class Layout(Record):
    variables: tuple[Variable, ...]
    actions: tuple[Action, ...]
    condition: str | None = None  # the column that names the actions, unless each has its own
    control: str | None = None
    header: tuple[str, ...] = ()  # all columns of the table that was learned from

    @property
    def levels(self) -> Levels:
        return tuple(len(variable.labels) for variable in self.variables)

    @property
    def action_columns(self) -> list[str]:
        return [action.name for action in self.actions] if self.condition is None else [self.condition]

    @property
    def action_labels(self) -> list[str]:
        """A condition is often called after the variable that it acts on, so it carries its column's name."""
        prefix = "" if self.condition is None else f"{self.condition}="
        return [prefix + action.name for action in self.actions]

    @property
    def is_target(self) -> Mask:  # (actions, variables)
        marks = np.zeros((len(self.actions), len(self.variables)), bool)
        for index, action in enumerate(self.actions):
            marks[index, [variable for variable, _ in action.targets or ()]] = True
        return marks

    @property
    def expected(self) -> Floats:
        """(actions, units): uniform, but for targets with a declared value."""
        levels, first = self.levels, starts(self.levels)
        expected = np.tile(1 / np.repeat(levels, levels), (len(self.actions), 1))
        for index, action in enumerate(self.actions):
            for variable, level in action.targets or ():
                if level is not None:
                    expected[index, first[variable] : first[variable] + levels[variable]] *= DOUBT
                    expected[index, first[variable] + level] += 1 - DOUBT
        return expected

    def names_of(self, regime: Mask) -> list[str]:
        return [action.name for action, is_on in zip(self.actions, regime, strict=True) if is_on]

    def regime_name(self, regime: Mask) -> str:
        return JOINER.join(self.names_of(regime)) or self.control or NO_ACTION
