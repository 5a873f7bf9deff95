"""From a config's table to a problem for the workers and test rows for the end."""

from core.bundle import Bundle
from core.causal.effort import adapt
from core.causal.holdout import halves
from core.causal.problem import Problem
from core.causal.settings import CausalSettings, DefaultSettings, PaperSettings
from core.errors import UserError
from core.family import Prepared, TableTask
from core.measures import check_metric
from core.tables.division import divide, split_keys, too_few
from core.tables.encoding import Encoder, Scaling
from core.tables.limits import check_coded_size
from core.tables.schema import Schema
from core.tables.understand import describe
from core.units import Units


def prepare(task: TableTask, given: object) -> Prepared:
    table, parts = divide(task, given)
    schema, values, split = table.schema, table.values, task.split
    searched, keys = parts.learn, split_keys(table, task)[parts.learn]
    settings = _settled(task.model, schema, len(searched))
    if (split.group or split.time) and keys.min() == keys.max():
        raise UserError(too_few(task))
    learn = searched
    scaling: Scaling = "robust"
    if isinstance(settings, PaperSettings):
        fold = halves(keys, split, task.seed)
        if not len(fold.learn) or not len(fold.validate):
            raise UserError(too_few(task))
        learn, scaling = searched[fold.learn], settings.scaling
    encoder = Encoder.learn(schema, values, learn, scaling)
    check_coded_size(len(searched), len(encoder.owners()))
    problem = Problem(
        settings, split, task.seed, Units(schema, encoder), encoder.encode(values[searched]), keys
    )
    test = Bundle({}, {"values": values[parts.validate], "rows": table.rows[parts.validate]})
    return Prepared(problem.to_bundle(), test, describe(schema), schema.notes)


def _settled(settings: object, schema: Schema, rows: int) -> CausalSettings:
    """The settings with all that depends on the table decided."""
    has_classes = schema.task == "classification"
    if isinstance(settings, PaperSettings):
        if not schema.targets:
            raise UserError(
                "The paper preset needs a target. Use --preset default to fill holes without one."
            )
        usual = "backward" if has_classes else "any"
        return settings.model_copy(update={"direction": settings.direction or usual})
    default = adapt(DefaultSettings.model_validate(settings), rows, has_classes)
    check_metric(default.metric, schema.task)
    return default
