"""What a report shows of carved networks: their predictions, their first layer and their widths."""

from collections.abc import Sequence

import numpy as np

from evo_core.families.carving.model import CarvingModel
from evo_core.families.interface import Findings
from evo_core.families.tabular.plots import member_plots, model_topics
from evo_core.learners.carving.predictor import CarvedNetwork
from evo_core.plots import Axis, Chart, Images, Plot, Series, Topic
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.settings import CarvingPreset
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

SHOWN_UNITS = 40


def topics(findings: Findings, dataset: Dataset[CarvingPreset]) -> list[Topic]:
    """Return the family's sections of a report."""
    model: CarvingModel | None = findings.model
    if model is None:
        return []
    plots: list[Plot] = []
    if model.image_shape and model.networks:
        with one_blas_thread():
            plots.append(_first_layer(model.networks[0], model.image_shape))
    plots += member_plots(model) + [_rounds(each.growth) for each in model.networks if each.growth][:1]
    shown = model_topics(findings, dataset) if model.schema.targets else []
    return [*shown, Topic("Networks", plots)]


def _first_layer(best: CarvedNetwork, shape: Sequence[int]) -> Images:
    first, second = best.network.layers[:2]
    weight = np.linalg.norm(first.weights, axis=0) * np.linalg.norm(second.weights, axis=1)
    chosen = np.argsort(-weight, kind="stable")[:SHOWN_UNITS].tolist()
    patterns = np.zeros((len(chosen), np.prod(shape)))
    patterns[:, best.used] = best.basis.patterns(first.only(chosen))
    images = [(f"unit {k}", _image(pattern, shape)) for k, pattern in zip(chosen, patterns, strict=True)]
    caption = f"The {len(chosen)} strongest of the best network's {len(weight):,} first units."
    return Images("First-layer weights", images, caption=f"{caption} Grey is zero, and light is positive.")


def _image(pattern: Floats, shape: Sequence[int]) -> Floats:
    pixels = pattern.reshape(shape)
    pixels = pixels[:, :, :3] if shape[2] >= 3 else pixels[:, :, 0]
    return np.asarray(0.5 + pixels / (2 * np.abs(pixels).max() or 1))


def _rounds(growth: Sequence[Sequence[int]]) -> Chart:
    layers = enumerate(np.array(growth).T, 1)
    return Chart(
        "Widths over the rounds",
        Axis("round", "count"),
        Axis("units", "count", includes=[0]),
        [Series(f"layer {k}", np.arange(len(growth)), widths) for k, widths in layers],
        caption="The best member that grew, after the pruning of each round. Round 0 is its start.",
    )
