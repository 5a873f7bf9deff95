"""What the carving benchmarks share: samples of the two image sets, and single networks trained on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import softmax
from scipy.stats import sem, t

from benchmarks.common import find
from evo_core.learners.carving.batches import Examples
from evo_core.learners.carving.genes import CarvingGenes
from evo_core.learners.carving.learner import FOR_IMAGES
from evo_core.learners.carving.predictor import Basis
from evo_core.nn.layers import Network
from evo_core.randomness import stream
from evo_core.tabular.calibration import fit_inverse_temperature
from evo_core.tabular.metrics import log_loss
from evo_core.types import Floats, Indices

FILES = {"silhouettes": "caltech101_silhouettes_28.npz", "mnist": "mnist_subset.npz"}
DATA_HELP = f"holds {' and '.join(FILES.values())}"
ROWS, TUNING_SEED = 4000, 1000
USUAL = CarvingGenes(**FOR_IMAGES, supervised=True)  # the first genome of every search on images


def batch_size_for(rows: int) -> int:
    return 32 if rows <= 500 else 64 if rows <= 2000 else 128


@dataclass(frozen=True)
class Sample:
    """Rows to learn from, and others to be judged on."""

    examples: Examples
    x: Floats  # (rows, pixels)
    labels: Indices  # (rows,)

    @classmethod
    def draw(cls, folder: Path, name: str, rows: int, seed: int, *, for_tuning: bool = False) -> Self:
        """For tuning, a fifth of the sample takes the place of the test rows."""
        with np.load(find(folder, FILES[name])) as file:
            x, y, x_new, y_new = (file[key] for key in ("x_train", "y_train", "x_test", "y_test"))
        classes, brightest = int(y.max()) + 1, np.float32(x.max())
        chosen = stream(seed, "sample").permutation(len(x))[:rows]
        if for_tuning:
            held_out, chosen = np.split(chosen, [rows // 5])
            x_new, y_new = x[held_out], y[held_out]
        x, x_new = (images.reshape(len(images), -1) / brightest for images in (x[chosen], x_new))
        labels = y[chosen].astype(np.intp)
        wanted, basis = np.eye(classes, dtype=np.float32)[labels], Basis.learn(x, USUAL.components)
        return cls(
            Examples(x, wanted, labels, True, basis, batch_size_for(rows)), x_new, y_new.astype(np.intp)
        )

    def basis(self, genome: CarvingGenes) -> Basis:
        return self.examples.basis if genome.components else Basis.learn(self.examples.x, 0)

    def examples_for(self, genome: CarvingGenes) -> Examples:
        return replace(self.examples, basis=self.basis(genome))

    def error(self, network: Network, genome: CarvingGenes) -> float:
        """In percent."""
        return 100 * float(np.mean(self._scores(network, genome).argmax(axis=0) != self.labels))

    def loss(self, network: Network, genome: CarvingGenes) -> float:
        """After calibration, as in a search."""
        scores = self._scores(network, genome).astype(float)
        return log_loss(softmax(fit_inverse_temperature(scores, self.labels) * scores, axis=0), self.labels)

    def _scores(self, network: Network, genome: CarvingGenes) -> Floats:
        return network.outputs(self.basis(genome).project(self.x)).T


def paired(errors: Sequence[float], reference: Sequence[float]) -> str:
    """The mean error, and in brackets its mean gap to the reference with Student's 95% interval."""
    gaps = np.subtract(errors, reference)
    if len(gaps) < 2 or not gaps.any():
        return f"{np.mean(errors):.2f}"
    return f"{np.mean(errors):.2f} ({gaps.mean():+.2f} ± {t.ppf(0.975, len(gaps) - 1) * sem(gaps):.2f})"
