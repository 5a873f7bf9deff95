"""A model as an ONNX file, from raw columns to answers. The package `onnx` is imported only to write one."""

from importlib.util import find_spec
from typing import Any

from evo.export.signature import Input
from evo_core.errors import UserError
from evo_core.families.carving.model import CarvingModel
from evo_core.families.causal.deep.model import DeepModel
from evo_core.families.causal.paper.family import PaperModel
from evo_core.families.causal.shallow.family import ShallowModel
from evo_core.families.interface import Model
from evo_core.tabular.model import TableModel

_FAMILIES = {"evo_core.families.crf": "`crf`", "evo_core.families.interventions": "`interventions`"}


def why_not(model: Model) -> str | None:
    """Tell, without building anything, whether a model can be exported.

    Returns:
        The reason why it cannot, as a message, or None if it can.
    """
    if isinstance(model, ShallowModel | CarvingModel) and not model.schema.targets:
        what = "A model without a target, which only fills missing values,"
    elif type(model) in (DeepModel, ShallowModel, CarvingModel):  # a subclass may predict in its own way
        return None if find_spec("onnxscript") else "Exporting needs onnxscript: install `causal-evo[onnx]`."
    elif isinstance(model, PaperModel):
        what = "A model of the preset `paper`"
    elif family := _FAMILIES.get(type(model).__module__.rpartition(".")[0]):
        what = f"A model of the family {family}"
    else:
        what = f"A model of a custom family (`{type(model).__name__}`)"
    return (
        f"{what} cannot be exported to ONNX. That takes a run with a target, of the presets `default` or "
        "`shallow` or of the family `carving`."
    )


def inputs(model: TableModel[Any]) -> list[Input]:
    """What the exported model takes, without building it."""
    return [Input.of(column) for column in model.schema.features]


def to_onnx(model: Model) -> bytes:
    """Export a model. docs/export.md describes the inputs and outputs.

    Returns:
        The content of an `.onnx` file. Equal models give equal bytes.

    Raises:
        UserError: If the model cannot be exported.
    """
    if reason := why_not(model):
        raise UserError(reason)
    from evo.export.ensemble import onnx_model

    assert isinstance(model, DeepModel | ShallowModel | CarvingModel)
    return onnx_model(model)
