"""A model as an ONNX file, from raw columns to answers. onnxscript is imported only to write one."""

from importlib.util import find_spec
from typing import Any

from evo.export.signature import Input
from evo_core.errors import UserError, listed
from evo_core.families.interface import Model
from evo_core.features.formulas import KINDS, NOT_EXPORTED
from evo_core.tabular.ensemble_model import EnsembleModel
from evo_core.tabular.model import TableModel

_OTHERS = {
    "paper": "the preset `paper`",
    "crf": "the family `crf`",
    "interventions": "the family `interventions`",
}


def why_not(model: Model) -> str | None:
    """The reason why a model cannot be exported, or None if it can. Nothing is built to find out."""
    package, _, family = type(model).__module__.rpartition(".")[0].rpartition(".")
    # A subclass from elsewhere may predict in its own way.
    if not (isinstance(model, EnsembleModel) and package.startswith("evo_core")):
        other = _OTHERS.get(family) if package == "evo_core.families" else None
        return _refusal(f"A model of {other or f'a custom family (`{type(model).__name__}`)'}")
    if not model.schema.targets:
        return _refusal("A model without a target, which only fills missing values,")
    if hashed := [each.formula for each in model.preprocessor.fitted if each.formula.kinds & NOT_EXPORTED]:
        kinds = sorted({kind for formula in hashed for kind in formula.kinds & NOT_EXPORTED})
        columns = [name for formula in hashed if formula.kind == "text" for name in formula.columns]
        columns += [part.column for formula in hashed for part in formula.parts if part.how == "rare"]
        return (
            "Standard ONNX operators cannot hash strings, as this model does with "
            f"{listed(dict.fromkeys(columns))}, for constructed columns of the kind "
            f"{' and '.join(f'`{kind}`' for kind in kinds)}. "
            f"A run with `model.features: [{', '.join(k for k in KINDS if k not in NOT_EXPORTED)}]` exports."
        )
    for weight, member in zip(model.weights, model.estimators, strict=True):
        methods = [("scores", "onnx"), *[("hidden", "onnx_hidden")] * bool(member.neighbours)]
        for method, twin in methods if weight else ():
            if not all(_has_twin(type(each), method, twin) for each in member.predictors):
                return (
                    f"The learner `{member.architecture.learner}` cannot be exported to ONNX: its predictor "
                    f"has no method `{twin}`. Give it one, or leave that learner out of `model.kinds`."
                )
    return None if find_spec("onnxscript") else "Exporting needs onnxscript: install `causal-evo[onnx]`."


def _refusal(what: str) -> str:
    return (
        f"{what} cannot be exported to ONNX. That takes a run with a target, of the presets `default` or "
        "`shallow` or of the family `carving`."
    )


def _has_twin(predictor: type, method: str, twin: str) -> bool:
    """A twin that is inherited from above the method would compute something else."""
    return twin in next(own for own in map(vars, predictor.__mro__) if method in own or twin in own)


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

    assert isinstance(model, EnsembleModel)
    return onnx_model(model)
