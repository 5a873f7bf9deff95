import numpy as np
import pytest
from sklearn import metrics

from evo_core.families.crf.dataset import VOID, Annotation
from evo_core.families.crf.evaluation import caption_log_loss, measure
from evo_core.families.crf.field import Labelling


def test_measures_match_scikit_learn_without_void_and_unmasked_images():
    rng = np.random.default_rng(0)
    truth, said = rng.choice([0, 1, 2, VOID], (30, 4, 5)), rng.integers(4, size=(30, 4, 5))
    present, chances = rng.random((30, 3)) < 0.4, rng.integers(1, 6, (30, 3)) / 6  # with ties
    notes = [Annotation(present[at], truth[at] if at < 20 else None, ()) for at in range(30)]
    labellings = [Labelling(*each, True) for each in zip(chances, said, strict=True)]
    pixels = [each[:20][truth[:20] != VOID] for each in (truth, said)]
    assert measure(labellings, notes) == pytest.approx(
        {
            "pixel_accuracy": metrics.accuracy_score(*pixels),
            "class_accuracy": metrics.recall_score(*pixels, labels=[0, 1, 2], average="macro"),
            "mean_iou": metrics.jaccard_score(*pixels, labels=[0, 1, 2], average="macro"),
            "average_precision": metrics.average_precision_score(present, chances),
        }
    )
    expected = metrics.log_loss(present.ravel(), chances.ravel())
    assert caption_log_loss(labellings, notes) == pytest.approx(expected)
    assert list(measure(labellings[20:], notes[20:])) == ["average_precision"]
