"""The command that writes a model as ONNX."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evo.cli import using


def export(
    model: using.ModelPath,
    out: Annotated[Path, Option(metavar="FILE", help="The ONNX file to write.", show_default=False)],
) -> None:
    """Write the model as ONNX, from raw columns to answers, and list its inputs."""
    from evo.cli.endings import plain_endings
    from evo.cli.outputs import check_out, write_bytes
    from evo.cli.terminal import show
    from evo.export import inputs, to_onnx

    with plain_endings():
        check_out(out, model)
        opened = using.opened_model(model)
        write_bytes(to_onnx(opened), out)
    from evo_core.tabular.model import TableModel

    assert isinstance(opened, TableModel)  # no other model is exported
    for each in inputs(opened):
        show(f"{each.name}: {each.meaning}")
