"""What a table's columns mean, and how their values become levels. All of it is learned from training rows.

A layout is stored with every model, so its fields are a file format.
"""

from itertools import count, pairwise

import numpy as np

from evo_core.data.cells import spell
from evo_core.data.limits import MAX_CATEGORIES
from evo_core.data.schema import Column
from evo_core.errors import Fix, UserError, listed
from evo_core.families.interventions.rows import UNKNOWN, Levels, starts
from evo_core.types import Floats, Indices, Mask, Record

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


def learn_variable(column: Column, training: Floats, bins: int) -> Variable:
    known = np.sort(training[~np.isnan(training)])
    has_unknown = len(known) < len(training)
    drop = Fix("leave it out", "data.drop", (column.name,))
    if len(column.categories) > MAX_CATEGORIES:
        raise UserError(
            f"Column {column.name!r} has {len(column.categories):,} categories; the limit is "
            f"{MAX_CATEGORIES}. Merge some.",
            drop,
        )
    if not len(known):
        raise UserError(f"Column {column.name!r} is empty in every training row.", drop)
    values, cuts, labels = np.unique(known).tolist(), [], list(column.categories)
    if column.kind == "categorical":
        values = []
    elif len(values) <= bins:
        labels = [spell(value + 0.0) for value in values]
    else:
        cuts = _cuts(known, bins)
        values = [part[len(part) // 2] for part in np.split(known, np.searchsorted(known, cuts, "right"))]
        between = [f"{spell(low)} to {spell(high)}" for low, high in pairwise(cuts)]
        labels = [f"up to {spell(cuts[0])}", *between, f"over {spell(cuts[-1])}"]
    if has_unknown:
        labels.append(UNKNOWN_LEVEL)
    return Variable(column=column, labels=labels, values=values, cuts=cuts, has_unknown=has_unknown)


def _cuts(ascending: Floats, bins: int) -> list[float]:
    """Bins of equally many rows, as nearly as ties allow: each takes its share of the rows that are left."""
    gaps, cuts, start = np.flatnonzero(ascending[1:] > ascending[:-1]) + 1, [], 0
    for left in range(bins, 1, -1):
        if len(gaps := gaps[gaps > start]):
            start = gaps[np.abs(gaps - start - (len(ascending) - start) / left).argmin()]
            cuts.append(_short_number(float(ascending[start - 1]), float(ascending[start])))
    return cuts


def _short_number(low: float, high: float) -> float:
    """One of few digits from `low` up to but not including `high`, so that a bin's label is exact."""
    roundings = (float(f"{near:.{digits}g}") for digits in count(1) for near in (low / 2 + high / 2, low))
    return next(number for number in roundings if low <= number < high)


def code(variable: Variable, cells: Floats) -> Indices:
    """Each parsed cell's level. A number that is none of a variable's few values counts as the nearest."""
    missing, levels = np.isnan(cells), cells
    if variable.values:
        middles = [low / 2 + high / 2 for low, high in pairwise(variable.values)]
        levels = np.searchsorted(variable.cuts or middles, cells).astype(float)
    return np.where(missing, len(variable.labels) - 1 if variable.has_unknown else UNKNOWN, levels).astype(
        np.intp
    )


def code_rows(variables: tuple[Variable, ...], values: Floats) -> tuple[Indices, list[str]]:
    """(rows, variables) levels from parsed values, and notes for the user."""
    columns, notes = [], []
    for variable, cells in zip(variables, values.T, strict=True):
        columns.append(code(variable, cells))
        if variable.values and not variable.cuts:
            new = np.setdiff1d(cells[~np.isnan(cells)], variable.values)
            if len(new):
                notes.append(
                    f"Column {variable.name!r} holds {listed(map(spell, new))}, which no training row does. "
                    "It counts as the nearest value that one does hold."
                )
    return np.column_stack(columns), notes
