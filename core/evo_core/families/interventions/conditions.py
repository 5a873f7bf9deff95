"""Reading each row's actions: from columns that are on or off, or from one column that names them."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from evo_core.data.categories import identity, likeness
from evo_core.data.cells import Cells
from evo_core.data.wording import listed, quoted
from evo_core.errors import UserError, suggest
from evo_core.families.interventions.layout import NO_ACTION
from evo_core.families.interventions.limits import MAX_ACTIONS, check_count
from evo_core.types import Mask

_ON = {likeness(word) for word in ("1", "yes", "y", "t", "on", "x", "+", "✓")}  # `true` is like 1
_OFF = {likeness(word) for word in ("0", "no", "n", "f", "off", "-", "none")}
_CONTROLS = {likeness(word) for word in (NO_ACTION, "control", "ctrl", "baseline", "untreated", "0", "-")}
_JOINER = re.compile(r"(?<=.)\+(?=\s*[^+\s])")  # not the sign that ends a name such as Ca2+


def read_switch(cells: Cells) -> Mask:
    """(rows,). A blank is off in a column of ticks, but beside zeros it is a hole."""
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
    idle = _CONTROLS if control is None else {likeness(control)}
    controls = [text for key, texts in spellings.items() if key in idle for text in texts]
    keys = sorted(set(spellings) - idle, key=lambda key: (isinstance(key, str), key))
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
        self._idle = _CONTROLS | {likeness(control or NO_ACTION)}

    def regime(self, text: str, where: str) -> Mask:  # (actions,)
        regime = np.zeros(len(self.actions), bool)
        for part in [text] if likeness(text) in self._places else _parts(text):
            if (key := likeness(part)) in self._places:
                regime[self._places[key]] = True
            elif key not in self._idle:
                hint = suggest(part, [*self.actions, self.control or NO_ACTION])
                raise UserError(f"The action {quoted(part)} ({where}) was never seen. {hint}")
        return regime

    def read(self, cells: Cells) -> Mask:
        """(rows, actions). A blank is no action, unless the table has a name for that."""
        is_hole = cells.marked & ((cells.texts != "").to_numpy() | (self.control is not None))
        if (holes := is_hole[cells.codes]).any():
            raise UserError(
                f"{cells.point_at(holes)}, but every row needs its condition. "
                f"For no action, write {self.control or NO_ACTION!r}."
            )
        regimes = np.zeros((len(cells.texts), len(self.actions)), bool)
        for code, row in zip(*np.unique(cells.codes, return_index=True), strict=True):
            where = f"row {cells.series.index[row] + 1} of column {cells.name!r}"
            regimes[code] = self.regime(cells.texts.iloc[code], where)
        return regimes[cells.codes]
