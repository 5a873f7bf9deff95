"""From a config's table to a problem for the workers and test rows for the end."""

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import Encoder, Scaling
from evo_core.data.inference import describe
from evo_core.data.limits import check_coded_size
from evo_core.data.preparation import split_keys, split_table, too_few
from evo_core.data.schema import Schema
from evo_core.errors import UserError
from evo_core.evaluation.metrics import check_metric
from evo_core.families.causal.dataset import Dataset
from evo_core.families.causal.effort import adapt
from evo_core.families.causal.holdout import halves
from evo_core.families.causal.settings import CausalSettings, DefaultSettings, PaperSettings
from evo_core.families.interface import Prepared, TableTask


def prepare(task: TableTask, given: object) -> Prepared:
    table, parts = split_table(task, given)
    schema, values, split = table.schema, table.values, task.split
    searched, keys = parts.train, split_keys(table, task)[parts.train]
    settings = _settled(task.model, schema, len(searched))
    if (split.group or split.time) and keys.min() == keys.max():
        raise UserError(too_few(task))
    learn = searched
    scaling: Scaling = "robust"
    if isinstance(settings, PaperSettings):
        fold = halves(keys, split, task.seed)
        if not len(fold.train) or not len(fold.validation):
            raise UserError(too_few(task))
        learn, scaling = searched[fold.train], settings.scaling
    encoder = Encoder.learn(schema, values, learn, scaling)
    check_coded_size(len(searched), len(encoder.owners()))
    problem = Dataset(
        settings, split, task.seed, EncodedSchema(schema, encoder), encoder.encode(values[searched]), keys
    )
    test = Bundle({}, {"values": values[parts.validation], "rows": table.rows[parts.validation]})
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
