"""From a config's table to a dataset for the workers and a test set for the end."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from evo_core.bundle import Bundle
from evo_core.data.frames import to_pandas
from evo_core.errors import Fix, UserError, counted, listed, suggest
from evo_core.families.interface import Prepared
from evo_core.families.interventions.dataset import Study, regime_folds, row_folds, tested_rows
from evo_core.families.interventions.layout import Action, Layout, Variable
from evo_core.families.interventions.limits import (
    MAX_CODED_CELLS,
    MAX_REGIMES,
    MAX_UNITS,
    Size,
    check_count,
    narrowed,
)
from evo_core.families.interventions.reading import (
    Experiment,
    code,
    code_rows,
    learn_variable,
    read_experiment,
    with_common_levels,
)
from evo_core.families.interventions.rows import Rows, distinct, in_order, occurring
from evo_core.families.interventions.settings import (
    InterventionsData,
    InterventionsSettings,
    InterventionsTask,
)
from evo_core.io.cells import likeness
from evo_core.io.names import resolve
from evo_core.io.sources import read_source
from evo_core.randomness import stream
from evo_core.tabular.validation import fold_stream
from evo_core.types import Mask


def prepare(task: InterventionsTask, given: object) -> Prepared:
    experiment, split = read_experiment(_frame(task, given), task.data), task.split
    check_count(len(distinct(experiment.actions)[0]), MAX_REGIMES, "regimes", "Use fewer actions.")
    is_test = tested_rows(experiment.actions, split, experiment.vocabulary.regime, stream(task.seed, "test"))
    regimes = distinct(experiment.actions[~is_test])[0]
    if len(regimes) < 2 or (split.test and not is_test.any()):
        what = "regimes" if split.holds_out_regimes else "rows"
        raise UserError(
            f"There are too few {what} to hold some out and still learn from two regimes. See split.test."
        )

    declared = {likeness(value) for each in task.data.acts_on.values() for value in each.values() if value}
    experiment = with_common_levels(experiment, ~is_test, declared)
    layout = _layout(experiment, ~is_test, task.data, declared)
    units = sum(layout.levels)
    check_count(units, MAX_UNITS, "levels in all", "Use fewer data.bins, or data.drop.")
    check_count(len(is_test) * units, MAX_CODED_CELLS, "rows times levels", "Use a sample of the rows.")
    x, notes = code_rows(layout.variables, experiment.values)
    rows, test = Rows(x, experiment.actions)[~is_test], Rows(x, experiment.actions)[is_test]

    size = Size(layout.levels, len(layout.actions), len(regimes), len(rows))
    asked = InterventionsSettings.model_validate(task.model)
    settings, left_out = narrowed(asked, layout, size, split.holds_out_regimes)
    streams = [fold_stream(task.seed, final) for final in (False, True)]
    if split.holds_out_regimes:
        fold, final_fold = (regime_folds(rows.actions, test.actions, settings.folds, rng) for rng in streams)
        notes += _on_regimes(layout, {"tests": test.actions, "validates": rows.actions[fold >= 0]})
    else:
        fold, final_fold = (row_folds(rows.actions, settings.folds, rng) for rng in streams)
    if unseen := layout.names_of(~occurring(regimes)):
        notes.append(f"No training row has {listed(unseen)}: only data.acts_on can tell a model of it.")
    search = Study(settings, task.seed, layout, rows, fold, final_fold).to_bundle()
    columns = list(_described(layout))
    return Prepared(search, Bundle({}, test.to_arrays()), columns, [*experiment.notes, *notes, *left_out])


def _frame(task: InterventionsTask, given: object) -> pd.DataFrame:
    if (frame := to_pandas(given)) is not None:
        return frame
    if given is not None:
        raise UserError(f"The data must be a DataFrame, not {type(given).__name__}.")
    if task.data.source is None:
        raise UserError("No data is named.", Fix("name a table", "data.source"))
    return read_source(task.data.source, task.data, task.seed)


def _layout(
    experiment: Experiment, is_training: Mask, data: InterventionsData, declared: Collection[object]
) -> Layout:
    pairs = zip(experiment.columns, experiment.values[is_training].T, strict=True)
    variables = [learn_variable(column, cells, data.bins, declared) for column, cells in pairs]
    vocabulary = experiment.vocabulary
    actions = [Action(name=name) for name in vocabulary.actions]
    for name, targets in data.acts_on.items():
        if len(places := np.flatnonzero(vocabulary.regime(name, "data.acts_on"))) != 1:
            raise UserError(f"data.acts_on takes single actions, and {name!r} is none.")
        actions[places[0]] = Action(name=actions[places[0]].name, targets=_targets(targets, variables))
    return Layout(
        variables=variables,
        actions=actions,
        condition=experiment.condition,
        control=vocabulary.control,
        header=experiment.header,
    )


def _targets(given: Mapping[str, str | None], variables: list[Variable]) -> list[tuple[int, int | None]]:
    names = [variable.name for variable in variables]
    places = [names.index(resolve([name], names, "a measurement in data.acts_on")[0]) for name in given]
    pairs = zip(places, given.values(), strict=True)
    return [(at, None if value is None else _level(variables[at], value)) for at, value in pairs]


def _level(variable: Variable, value: str) -> int:
    """A label, or any number that falls into a bin."""
    key, keys = likeness(value), [likeness(label) for label in variable.labels]
    if value in variable.labels or key in keys:
        return variable.labels.index(value) if value in variable.labels else keys.index(key)
    if variable.cuts and not isinstance(key, str):
        return int(code(variable, np.array([float(key)]))[0])
    hint = suggest(value, variable.labels)
    raise UserError(f"{variable.name!r} has no level {value!r} (data.acts_on). {hint}")


def _on_regimes(layout: Layout, parts: Mapping[str, Mask]) -> Iterator[str]:
    for verb, actions in parts.items():
        regimes = distinct(actions)[0]
        if names := [layout.regime_name(regimes[at]) for at in in_order(regimes)]:
            yield f"The run {verb} on {counted(len(names), 'held-out regime')}: {listed(names, 12)}."


def _described(layout: Layout) -> Iterator[tuple[str, str]]:
    names = [action.name for action in layout.actions]
    if layout.condition is None:
        yield from ((name, "action, on or off") for name in names)
    else:
        control = "" if layout.control is None else f"; {layout.control!r} is no action"
        yield (
            layout.condition,
            f"condition with {counted(len(names), 'action')}: {listed(names, 12)}{control}",
        )
    for variable in layout.variables:
        count = counted(len(variable.labels), "bin" if variable.cuts else "level")
        yield variable.name, f"{count}: {listed(variable.labels)}"
