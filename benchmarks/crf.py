"""How well the multiscale CRF labels the MSRC photographs, from masks and from captions.

    python -m benchmarks.crf --data FOLDER [--only masks|variants|evolved|shapes]

masks     the plain field, the pairwise tree and two simpler models, with 0, 5, 20 and 100% of the masks
variants  no exclusion, EM, root-only regression, no context features, and a background
evolved   the search of configs/msrc.yaml
shapes    the search of configs/shapes.yaml, also with captions alone
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import evo
from benchmarks.common import parser, publish
from benchmarks.crf_rivals import Labeller, Seen, multiple_instance, per_leaf, root_only
from evo.running.start import prepare
from evo.sweep.summary import Section
from evo_core.families.crf.dataset import ImageSet, outlined_classes, unpack_test, withhold
from evo_core.families.crf.evaluation import confusion, measure
from evo_core.families.crf.family import CrfSpace, CrfTrainer
from evo_core.families.crf.field import label
from evo_core.families.crf.learning import train
from evo_core.families.crf.regions import scene_of
from evo_core.families.crf.settings import CrfGenome, CrfSettings, ImageSettings
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread

CONFIGS = Path(__file__).parent.parent / "configs"
PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0)
MEASURES = ("pixel_accuracy", "class_accuracy", "mean_iou", "average_precision")
HEADER = ["pixel accuracy", "class accuracy", "mean IoU", "average precision"]
FIELD, PER_LEAF, MIL, ROOT = "CRF", "per-leaf regression", "multiple-instance", "root-only regression"
PAIRWISE, SEPARATE, EM, BACKGROUND = "pairwise tree", "no exclusion", "EM", "background allowed"
FIELDS: dict[str, dict[str, Any]] = {
    FIELD: {},
    PAIRWISE: {"factor": "pairwise"},
    SEPARATE: {"overlap": 1.0},
    EM: {"learning": "em"},
    BACKGROUND: {"background": True},
}


class Cell(NamedTuple):
    masks: float
    captions: bool
    method: str
    context: bool = True


CONDITIONS = [(0, True), (0.05, False), (0.05, True), (0.2, False), (0.2, True), (1, False)]
PARTS = {
    "masks": [
        Cell(masks, captions, method)
        for masks, captions in CONDITIONS
        for method in (FIELD, PAIRWISE, MIL, PER_LEAF)
        if not (captions and method == PER_LEAF)  # it has no use for a caption
    ],
    "variants": [
        Cell(0, True, BACKGROUND),
        *(Cell(*each, method) for each in ((0.05, True), (1, False)) for method in (SEPARATE, EM, ROOT)),
        *(Cell(1, False, method, context=False) for method in (FIELD, PER_LEAF)),
    ],
}


def field(
    plain: CrfGenome,
    seen: Seen,
    l2: float,
    learning: Any = "gradient",
    background: bool = False,
    **genes: Any,
) -> Labeller:
    genome = plain.model_copy(update={"l2": l2, **genes})
    parameters = train(seen, genome, CrfSettings(learning=learning))
    outlined = outlined_classes([note for _, note in seen])
    return lambda images: label(images, parameters, genome, background, outlined)


def compare(folder: Path, cells: Sequence[Cell], draws: int) -> list[Section]:
    """A draw picks the masks and the features' landmarks. The first also picks each cell's penalty."""
    prepared = prepare(evo.RunConfig(family="crf", data={"source": str(folder)}))
    dataset, (images, truth) = ImageSet.from_bundle(prepared.search), unpack_test(prepared.test)
    scenes = [*dataset.scenes, *(scene_of(i, dataset.codebooks, dataset.settings.leaves) for i in images)]
    plain, training, held = CrfSpace(dataset).plain(), dataset.training, len(dataset.scenes)
    methods: dict[str, Callable[[Seen, float], Labeller]] = {
        PER_LEAF: per_leaf,
        MIL: multiple_instance,
        ROOT: root_only,
        **{name: partial(field, plain, **changes) for name, changes in FIELDS.items()},
    }
    penalties, scores, right = dict[Cell, float](), defaultdict(list), defaultdict(list)
    for draw in range(draws):
        trainer = CrfTrainer(replace(dataset, scenes=scenes, seed=draw))
        for cell in cells:
            regions = trainer.regions(plain.model_copy(update={"context": cell.context}))
            data = ImageSettings(keep_masks=cell.masks, keep_captions=cell.captions)
            kept = withhold(dataset.annotations[:training], data, stream(draw, "masks", "training"))
            seen = [(regions[at], note) for at, note in kept.items()]
            models = {l2: methods[cell.method](seen, l2) for l2 in ([penalties[cell]] if draw else PENALTIES)}
            if not draw:
                answers = {l2: model(regions[training:held]) for l2, model in models.items()}
                fits = {l2: measure(each, dataset.annotations[training:]) for l2, each in answers.items()}
                penalties[cell] = max(fits, key=lambda l2: fits[l2]["pixel_accuracy"])
            parts = (regions[at : at + 16] for at in range(held, len(regions), 16))
            found = [each for part in parts for each in models[penalties[cell]](part)]
            unsettled = np.mean([not each.converged for each in found])
            scores[cell].append([*measure(found, truth).values(), unsettled])
            right[cell].append([np.trace(confusion([f], [t])) for f, t in zip(found, truth, strict=True)])
            print(f"draw {draw + 1}, {cell}: {np.round(scores[cell][-1], 3)}", file=sys.stderr)

    rows = [
        [
            f"{cell.masks:.0%}",
            "" if cell.masks == 1 else "captions" if cell.captions else "dropped",
            cell.method + ("" if cell.context else ", no context"),
        ]
        + [
            f"{100 * np.mean(each):.1f} ± {100 * np.std(each):.1f}"
            for each in np.transpose(scores[cell])[:-1]
        ]
        + [f"{np.mean(scores[cell], axis=0)[-1]:.1%}", f"{penalties[cell]:g}"]
        for cell in cells
    ]
    header = ["masks", "the rest", "model", *HEADER, "not converged", "l2"]
    caption = f"Percent on {len(truth)} test images: mean and standard deviation of {draws} paired draws."
    pixels = np.array([confusion([f], [t]).sum() for f, t in zip(found, truth, strict=True)])
    return [Section("MSRC", header, rows, caption), *leads(right, pixels)]


def leads(right: dict[Cell, list[Any]], pixels: Any) -> list[Section]:
    """The draws share their test images, so the doubt about a lead comes from resampling those."""
    pairs = {
        "CRF over per-leaf regression, all masks": (Cell(1, False, FIELD), Cell(1, False, PER_LEAF)),
        "the same without context features": (Cell(1, False, FIELD, False), Cell(1, False, PER_LEAF, False)),
        "noisy-OR over the pairwise tree, all masks": (Cell(1, False, FIELD), Cell(1, False, PAIRWISE)),
        "captions over none, 5% of masks": (Cell(0.05, True, FIELD), Cell(0.05, False, FIELD)),
        "CRF over multiple-instance, 5% of masks and captions": (
            Cell(0.05, True, FIELD),
            Cell(0.05, True, MIL),
        ),
    }
    samples, rows = stream(0, "bootstrap").integers(len(pixels), size=(2000, len(pixels))), []
    for name, (first, second) in pairs.items():
        if first in right and second in right:
            gains = 100 * (np.array(right[first]) - right[second])  # (draws, images)
            resampled = gains.mean(axis=0)[samples].sum(axis=1) / pixels[samples].sum(axis=1)
            interval = "{:+.1f} to {:+.1f}".format(*np.percentile(resampled, [2.5, 97.5]))
            wins = f"{(gains.sum(axis=1) > 0).sum()} of {len(gains)}"
            rows.append([name, f"{gains.mean(axis=0).sum() / pixels.sum():+.1f}", interval, wins])
    header = ["lead in pixel accuracy", "points", "95% interval", "draws won"]
    return [Section("Leads", header, rows, "The interval is a bootstrap over test images.")] if rows else []


def searches(title: str, configs: dict[str, evo.RunConfig], keep: Path | None) -> Section:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, config in configs.items():
            started = time.process_time()
            result = evo.run(config, (keep or Path(scratch)) / name)
            cost = [str(result.evaluations), f"{time.process_time() - started:.0f}"]
            rows.append([name, *(f"{100 * result.test[key]:.1f}" for key in MEASURES), *cost])
    rows.append(["baseline", *(f"{100 * result.baseline[key]:.1f}" for key in MEASURES), "", ""])
    return Section(title, ["run", *HEADER, "genomes", "CPU seconds"], rows, "Percent on the test images.")


def main() -> None:
    arguments = parser(__doc__, "the MSRC folder, which holds labels.csv")
    arguments.add_argument("--only", choices=[*PARTS, "evolved", "shapes"])
    arguments.add_argument("--draws", type=int, default=5)
    arguments.add_argument("--keep", type=Path, metavar="DIR", help="leave the searches' run folders here")
    given = arguments.parse_args()
    load, sections = partial(evo.RunConfig.load, execution={"backend": "local"}), []
    with one_blas_thread():
        if cells := [cell for part, own in PARTS.items() if given.only in (None, part) for cell in own]:
            sections += compare(given.data, cells, given.draws)
        if given.only in (None, "evolved"):
            config = load(CONFIGS / "msrc.yaml", data={"source": str(given.data)})
            sections.append(searches("Evolved on MSRC", {"msrc": config}, given.keep))
        if given.only in (None, "shapes"):
            shapes = partial(load, CONFIGS / "shapes.yaml")
            configs = {
                "shapes": shapes(),
                "captions alone": shapes(data={"keep_masks": 0}),
            }
            sections.append(searches("Generated shapes", configs, given.keep))
    publish(sections)


if __name__ == "__main__":
    main()
