"""From a user's table to measurements and actions, for training and for prediction.

Actions come from columns that are on or off, or from one column that names them. Measurements become
levels, by bins that are learned from the training rows.
"""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pandas as pd

from evo_core.data.inference import infer_schema
from evo_core.data.parse import locate
from evo_core.data.privacy import LEAST_ROWS
from evo_core.data.schema import Column
from evo_core.errors import Fix, UserError, counted, listed, quoted, suggest
from evo_core.families.interventions.layout import NO_ACTION, UNKNOWN_LEVEL, Layout, Variable
from evo_core.families.interventions.limits import MAX_ACTIONS, MAX_ROWS, MAX_VARIABLES, check_count
from evo_core.families.interventions.rows import UNKNOWN
from evo_core.families.interventions.settings import InterventionsData
from evo_core.io.cells import Cells, Origin, cells_at, identity, likeness, spell
from evo_core.io.limits import MAX_CATEGORIES
from evo_core.io.names import loose_name, resolve, unique_names
from evo_core.io.settings import TableSettings
from evo_core.types import Floats, Indices, Mask

_ON = {likeness(word) for word in ("1", "yes", "y", "t", "on", "x", "+", "✓")}  # `true` is like 1
_OFF = {likeness(word) for word in ("0", "no", "n", "f", "off", "-", "none")}
_CODES = _ON | _OFF | {likeness(str(digit)) for digit in range(10)}  # they tell nothing of a row
_CONTROLS = {likeness(word) for word in (NO_ACTION, "control", "ctrl", "baseline", "untreated", "0", "-")}
_JOINER = re.compile(r"(?<=.)\+(?=\s*[^+\s])")  # not the sign that ends a name such as Ca2+


def read_switch(cells: Cells) -> Mask:
    """(rows,). A blank is off in a column of ticks, but beside zeros it is a missing value."""
    keys = [likeness(text) for text in cells.texts.tolist()]
    is_on, is_off = np.array([key in _ON for key in keys]), np.array([key in _OFF for key in keys])
    if not is_off.any():
        is_off = (cells.texts == "").to_numpy()
    if (stray := ~(is_on | is_off)[cells.codes]).any():
        raise UserError(
            f"{cells.point_at(stray)}, but an action is on or off in every row, as 1 and 0 or yes and no. "
            "For doses or names, use one column as data.condition."
        )
    return np.asarray(is_on[cells.codes])


def _parts(text: str) -> list[str]:
    return [part for each in _JOINER.split(identity(text)) if (part := identity(each))]


def find_actions(cells: Cells, control: str | None) -> tuple[list[str], str | None, list[str]]:
    """A condition column's actions in their commonest spellings, its name for no action, and notes."""
    counts = Counter[str]()
    for text, count in zip(cells.texts[~cells.marked], cells.counts[~cells.marked].tolist(), strict=True):
        counts.update(dict.fromkeys(_parts(text), count))
    spellings: dict[Decimal | str, list[str]] = {}
    for text in sorted(+counts, key=lambda text: (-counts[text], text)):
        spellings.setdefault(likeness(text), []).append(text)
    if control is not None and likeness(control) not in spellings:
        hint = suggest(control, counts)
        raise UserError(f"No row of column {cells.name!r} holds {control!r} (data.control). {hint}")
    no_action = _CONTROLS if control is None else {likeness(control)}
    controls = [text for key, texts in spellings.items() if key in no_action for text in texts]
    keys = sorted(set(spellings) - no_action, key=lambda key: (isinstance(key, str), key))
    check_count(len(keys), MAX_ACTIONS, f"actions in {cells.name!r}", "Is that the column of conditions?")
    notes = [
        f"In column {cells.name!r}, {listed(texts[1:])} counts as {quoted(texts[0])}."
        for texts in (controls, *(spellings[key] for key in keys))
        if len(texts) > 1
    ]
    return [spellings[key][0] for key in keys], next(iter(controls), None), notes


class Vocabulary:
    """From a condition such as `a+b` to its regime."""

    def __init__(self, actions: Sequence[str], control: str | None) -> None:
        self.actions, self.control = actions, control
        self._places = {likeness(name): place for place, name in enumerate(actions)}
        self._no_action = _CONTROLS | {likeness(control or NO_ACTION)}

    def regime(self, text: str, where: str) -> Mask:  # (actions,)
        regime = np.zeros(len(self.actions), bool)
        for part in [text] if likeness(text) in self._places else _parts(text):
            if (key := likeness(part)) in self._places:
                regime[self._places[key]] = True
            elif key not in self._no_action:
                hint = suggest(part, [*self.actions, self.control or NO_ACTION])
                raise UserError(f"The action {quoted(part)} ({where}) was never seen. {hint}")
        return regime

    def read(self, cells: Cells) -> Mask:
        """(rows, actions). A blank is no action, unless the table has a name for that."""
        is_missing = cells.marked & ((cells.texts != "").to_numpy() | (self.control is not None))
        if (missing := is_missing[cells.codes]).any():
            raise UserError(
                f"{cells.point_at(missing)}, but every row needs its condition. "
                f"For no action, write {self.control or NO_ACTION!r}."
            )
        regimes = np.zeros((len(cells.texts), len(self.actions)), bool)
        for code, row in zip(*np.unique(cells.codes, return_index=True), strict=True):
            where = f"row {cells.series.index[row] + 1} of column {cells.name!r}"
            regimes[code] = self.regime(cells.texts.iloc[code], where)
        return regimes[cells.codes]


USUAL_CONDITION = "condition"


@dataclass(frozen=True)
class Experiment:
    header: list[str]
    columns: list[Column]  # of the measurements
    values: Floats  # (rows, measurements); NaN is unknown, and a category is its index
    condition: str | None
    vocabulary: Vocabulary
    actions: Mask  # (rows, actions)
    notes: list[str]


def read_experiment(frame: pd.DataFrame, data: InterventionsData) -> Experiment:
    header, notes = unique_names(frame.columns)
    own, has_condition = _action_columns(data, header)
    dropped = resolve(data.drop, header, "data.drop")
    if both := [name for name in own if name in dropped]:
        raise UserError(f"{listed(both)} holds actions, so it cannot be dropped.")
    if not (count := len(header) - len(own) - len(dropped)):
        raise UserError("The table has no column of measurements beside its actions.")
    check_count(len(frame), MAX_ROWS, "rows", "Use a sample of the rows.")
    check_count(count, MAX_VARIABLES, "measurements", "Leave some out with data.drop.")

    shared = data.model_dump(include=set(TableSettings.model_fields))
    shared["types"] = {name: kind for name, kind in data.types.items() if name not in own}
    table = infer_schema(frame.set_axis(header, axis=1).drop(columns=own), TableSettings(**shared))
    notes += table.schema.notes
    is_date = np.array([column.date_format is not None for column in table.schema.features])
    if dates := [column.name for column in table.schema.features if column.date_format]:
        notes.append(f"Left out {listed(dates)}: a date is no measurement.")
    if is_date.all():
        raise UserError("The table has only dates beside its actions, and no column of measurements.")

    def cells(name: str) -> Cells:
        whole = cells_at(frame, header.index(name), name, Origin.of(frame), data.missing)
        return replace(whole, series=whole.series.iloc[table.rows])

    if has_condition:
        names, control, remarks = find_actions(conditions := cells(own[0]), data.control)
        vocabulary = Vocabulary([*names, *_only_declared(data, names)], control)
        actions, notes = vocabulary.read(conditions), notes + remarks
    else:
        vocabulary = Vocabulary(own, None)
        actions = np.column_stack([read_switch(cells(name)) for name in own])
    check_count(actions.shape[1], MAX_ACTIONS, "actions", "Use fewer.")
    if (actions == actions[0]).all():
        raise UserError(f"Every row has the same condition in {listed(own)}, so no effect can be learned.")
    columns = [column for column in table.schema.features if not column.date_format]
    condition = own[0] if has_condition else None
    return Experiment(header, columns, table.values[:, ~is_date], condition, vocabulary, actions, notes)


def _action_columns(data: InterventionsData, header: list[str]) -> tuple[list[str], bool]:
    """Their names, and whether the one column names conditions."""
    if data.actions and (data.condition is not None or data.control is not None):
        raise UserError("Give data.actions, or else data.condition and perhaps data.control, but not both.")
    if data.actions:
        return resolve(data.actions, header, "data.actions"), False
    if data.condition is not None:
        return resolve([data.condition], header, "data.condition"), True
    if usual := [name for name in header if loose_name(name) == USUAL_CONDITION]:
        return usual[:1], True
    raise UserError(
        "Name the columns that are actions with data.actions, or the one that names each row's condition "
        f"with data.condition. There are: {listed(header, 40)}."
    )


def _only_declared(data: InterventionsData, found: list[str]) -> list[str]:
    """Actions that no row has, but for which `acts_on` gives the value of every target."""
    keys = set(map(likeness, found))
    return [
        name
        for name, targets in data.acts_on.items()
        if likeness(name) not in keys and targets and None not in targets.values()
    ]


_ROW_NAME = re.compile(r"(?i)(.*[\W_])?(id|row|index|unnamed: \d+)")  # in a short file, such a column is 0, 1


def with_header(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A file without a header holds all the training table's columns, or those of the actions."""
    if not (origin := Origin.of(table)).headerless:
        return table
    for names in (layout.header, layout.action_columns):
        if len(names) == table.shape[1]:
            return origin.model_copy(update={"headerless": False}).stamp(table.set_axis(list(names), axis=1))
    raise UserError(
        f"The file has no header and {counted(table.shape[1], 'column')}. Add a header that names "
        f"{listed(layout.action_columns)}.",
        Fix("read its first row as a header", "data.header", (True,)),
    )


def read_actions(table: pd.DataFrame, layout: Layout) -> tuple[Mask, list[int]]:
    """(rows, actions), and the positions of the columns that they came from."""
    wanted = [Column(name=name, kind="categorical") for name in layout.action_columns]
    _, positions, cells = zip(
        *locate(table, wanted, "Add a column of zeros for an action that is off."), strict=True
    )
    if layout.condition is not None:
        return Vocabulary([each.name for each in layout.actions], layout.control).read(cells[0]), [*positions]
    _refuse_new_actions(table, layout)
    return np.column_stack([read_switch(each) for each in cells]), [*positions]


def _refuse_new_actions(table: pd.DataFrame, layout: Layout) -> None:
    """An unknown column that is switched on may be a new action, which must not be ignored."""
    familiar = set(map(loose_name, layout.header))
    for position, name in enumerate(unique_names(table.columns)[0]):
        if loose_name(name) in familiar or _ROW_NAME.fullmatch(name):
            continue
        try:
            is_on = read_switch(cells_at(table, position, name, Origin.of(table)))
        except UserError:
            continue
        if is_on.any():
            raise UserError(
                f"The action {name!r} was never seen: the model knows {listed(layout.action_columns, 12)}. "
                "If that column is no action, remove it."
            )


def with_common_levels(experiment: Experiment, is_training: Mask, declared: Collection[object]) -> Experiment:
    """Without the categories that few training rows hold, unless `declared`. Those cells become unknown."""
    columns, values = list(experiment.columns), experiment.values.copy()
    for at, (column, cells) in enumerate(zip(columns, values.T, strict=True)):
        is_kept = _is_common(range(len(column.categories)), column.categories, cells[is_training], declared)
        if not is_kept.all():
            is_known = ~np.isnan(cells)
            cells[is_known] = np.where(is_kept, is_kept.cumsum() - 1, np.nan)[cells[is_known].astype(np.intp)]
            columns[at] = column.model_copy(
                update={"categories": tuple(itertools.compress(column.categories, is_kept))}
            )
    return replace(experiment, columns=columns, values=values)


def _is_common(
    values: Iterable[float], labels: Iterable[str], training: Floats, declared: Collection[object]
) -> Mask:
    """A model names its levels, so each must stand for several rows, or be a code or the user's own word."""
    counts = Counter(training.tolist())
    least = (0 if key in declared else 1 if key in _CODES else LEAST_ROWS for key in map(likeness, labels))
    return np.array([counts[at] >= rows for at, rows in zip(values, least, strict=True)], bool)


def learn_variable(column: Column, training: Floats, bins: int, declared: Collection[object]) -> Variable:
    known = np.sort(training[~np.isnan(training)])
    has_unknown = len(known) < len(training)
    drop = Fix("leave it out", "data.drop", (column.name,))
    if len(column.categories) > MAX_CATEGORIES:
        raise UserError(
            f"Column {column.name!r} has {len(column.categories):,} categories; the limit is "
            f"{MAX_CATEGORIES}. Merge some.",
            drop,
        )
    if not len(known) or (column.kind == "numeric" and len(known) < LEAST_ROWS):
        raise UserError(f"Column {column.name!r} has no value that {LEAST_ROWS} training rows hold.", drop)
    values, cuts, labels = np.unique(known).tolist(), [], list(column.categories)
    if column.kind == "categorical":
        values = []
    elif len(values) <= bins or not (cuts := _cuts(known, bins)):
        is_kept = _is_common(values, (spell(value + 0.0) for value in values), known, declared)
        values = list(itertools.compress(values, is_kept)) or [_typical(known)]
        labels = [spell(value + 0.0) for value in values]
    else:
        values = [_typical(part) for part in np.split(known, np.searchsorted(known, cuts, "right"))]
        between = [f"{spell(low)} to {spell(high)}" for low, high in itertools.pairwise(cuts)]
        labels = [f"up to {spell(cuts[0])}", *between, f"over {spell(cuts[-1])}"]
    if has_unknown:
        labels.append(UNKNOWN_LEVEL)
    column = column.model_copy(update={"range": None, "whole": False})  # the test rows had a say in those
    return Variable(column=column, labels=labels, values=values, cuts=cuts, has_unknown=has_unknown)


def _typical(ascending: Floats) -> float:
    """The median, taken as the mean of the middle few, so that it is no single row's number."""
    start = max(0, (len(ascending) - LEAST_ROWS) // 2)
    middle = ascending[start : start + LEAST_ROWS]
    mean = float((middle / len(middle)).sum().clip(middle[0], middle[-1]))
    return float(round(mean)) if (middle == middle.round()).all() else mean


def _cuts(ascending: Floats, bins: int) -> list[float]:
    """Bins of equally many rows, as nearly as ties allow: each takes its share of the rows that are left."""
    gaps, cuts, start = np.flatnonzero(ascending[1:] > ascending[:-1]) + 1, [], 0
    for left in range(bins, 1, -1):
        if len(gaps := gaps[(gaps >= start + LEAST_ROWS) & (gaps <= len(ascending) - LEAST_ROWS)]):
            start = gaps[np.abs(gaps - start - (len(ascending) - start) / left).argmin()]
            cuts.append(_short_number(float(ascending[start - 1]), float(ascending[start])))
    return cuts


def _short_number(low: float, high: float) -> float:
    """One of few digits from `low` up to but not including `high`, so that a bin's label is exact."""
    roundings = (
        float(f"{near:.{digits}g}") for digits in itertools.count(1) for near in (low / 2 + high / 2, low)
    )
    return next(number for number in roundings if low <= number < high)


def code(variable: Variable, cells: Floats) -> Indices:
    """Each parsed cell's level. A number that is none of a variable's few values counts as the nearest."""
    missing, levels = np.isnan(cells), cells
    if variable.values:
        middles = [low / 2 + high / 2 for low, high in itertools.pairwise(variable.values)]
        levels = np.searchsorted(variable.cuts or middles, cells).astype(float)
    return np.where(missing, len(variable.labels) - 1 if variable.has_unknown else UNKNOWN, levels).astype(
        np.intp
    )


def code_rows(variables: tuple[Variable, ...], values: Floats) -> tuple[Indices, list[str]]:
    """(rows, variables) levels from parsed values, and notes for the user."""
    columns, notes = [], []
    for variable, cells in zip(variables, values.T, strict=True):
        columns.append(code(variable, cells))
        others = int((~np.isnan(cells) & ~np.isin(cells, variable.values)).sum())
        if variable.values and not variable.cuts and others:
            notes.append(  # it may go into a report, so it quotes no cell
                f"Column {variable.name!r} has a rare or new value in {counted(others, 'row')}. "
                f"It counts as the nearest of {listed(variable.labels[: len(variable.values)])}."
            )
    return np.column_stack(columns), notes
