import numpy as np
import pytest
from numpy.testing import assert_allclose

from evo_core.families.crf.dataset import VOID, Annotation, outlined_classes
from evo_core.families.crf.field import leaf_codes
from evo_core.families.crf.inference import UNKNOWN, Exclusion, Forest, NoisyOr
from evo_core.families.crf.learning import (
    STEPS_IN_M,
    Ascent,
    Batch,
    Example,
    Likelihood,
    Parameters,
    node_labels,
)
from tests.core.crf.enumeration import enumerated, random_tree

SIZES, FEATURES = (1, 2, 3), 2
ZERO = Parameters(np.zeros((3, FEATURES, 2)), np.zeros((3, 2)), np.zeros((2, 2, 2)))
each_factor = pytest.mark.parametrize("noisy_or", [NoisyOr(0.1, 0.05), None])


def examples(rng):
    """Two with a caption, two with all labels. Each lacks a class, which the clamped pass leaves out."""
    made = []
    for at in range(4):
        tree, present = random_tree(SIZES, rng), np.arange(2) == at % 2
        truth = [1 * (y > 0) for y in tree.sum_leaves(np.outer([1.0, 0, at % 2], present))]
        labels = truth if at > 1 else [truth[0], *(np.tile(UNKNOWN * present, (n, 1)) for n in SIZES[1:])]
        made.append(Example(tree, [rng.normal(size=(n, FEATURES)) for n in SIZES], labels))
    return made


def likelihood(made, noisy_or, overlap=1):
    return Likelihood([Batch(made[:2], 0.3), Batch(made[2:], 1)], noisy_or, Exclusion(overlap, 1e-12, 500))


def random_parameters(rng):
    weights, biases, tables = (rng.normal(size=part.shape) for part in ZERO)
    return Parameters(weights, biases, tables * [[0, 1], [1, 1]])


@each_factor
def test_the_objective_is_the_log_probability_of_the_labels(noisy_or):
    rng = np.random.default_rng(0)
    made, parameters, expected = examples(rng), random_parameters(rng), 0
    for (tree, features, labels), weight in zip(made, (0.3, 0.3, 1, 1), strict=True):
        field = (tree, parameters.factor(noisy_or), parameters.scores(features))
        expected += weight * (enumerated(*field, labels=labels)[0] - enumerated(*field)[0])
    assert likelihood(made, noisy_or)(parameters)[0] == pytest.approx(expected, abs=1e-9)


@each_factor
@pytest.mark.parametrize("overlap, shared, em", [(1, False, False), (0.1, True, False), (0.1, False, True)])
def test_the_gradient_matches_finite_differences(noisy_or, overlap, shared, em):
    rng = np.random.default_rng(1)
    ascent = Ascent(likelihood(examples(rng), noisy_or, overlap), ZERO, 0.7, shared)
    vector = ascent.pack(random_parameters(rng))
    held = ascent.likelihood.expectations(random_parameters(rng)) if em else None
    direction = rng.normal(size=len(vector))
    ahead, behind = (ascent.loss(vector + step * direction, held)[0] for step in (1e-5, -1e-5))
    assert (ahead - behind) / 2e-5 == pytest.approx(ascent.loss(vector, held)[1] @ direction, abs=1e-5)


@each_factor
@pytest.mark.parametrize("overlap", [1, 0.1])
def test_an_unlabelled_image_teaches_nothing(noisy_or, overlap):
    rng = np.random.default_rng(2)
    made = [each._replace(labels=[np.full((n, 2), UNKNOWN) for n in SIZES]) for each in examples(rng)]
    value, gradient = likelihood(made, noisy_or, overlap)(random_parameters(rng))
    assert_allclose([value, *np.concatenate(gradient, axis=None)], 0, atol=1e-9)


@each_factor
def test_em_never_loses_and_ends_where_the_gradient_does(noisy_or):
    ascent = Ascent(likelihood(examples(np.random.default_rng(3)), noisy_or), ZERO, 1.0, shared=False)
    parameters, losses = ZERO, []
    for _ in range(8):
        losses.append(ascent.loss(ascent.pack(parameters))[0])
        parameters = ascent.run(parameters, STEPS_IN_M, "em")
    assert (np.diff(losses) <= 1e-12).all()
    assert losses[-1] < losses[0] - 1
    assert losses[-1] == pytest.approx(
        ascent.loss(ascent.pack(ascent.run(ZERO, 99, "gradient")))[0], abs=0.01
    )


def test_shared_weights_stay_equal_on_all_levels():
    ascent = Ascent(likelihood(examples(np.random.default_rng(4)), None), ZERO, 1.0, shared=True)
    weights = ascent.run(ZERO, 5, "gradient").weights
    assert weights.any() and (weights == weights[0]).all()


def clamps(present, mask=None, boxes=()):
    """An image of four columns, three pixels wide each. A text for each class: root, halves, columns."""
    tree, leaf_of = Forest(1, [np.array([0, 0]), np.array([0, 0, 1, 1])]), np.arange(12)[None] // 3
    mask = mask and np.array([mask], np.uint8)
    labels = node_labels(Annotation(np.array(present, bool), mask, np.array(boxes)), tree, leaf_of)
    return [" ".join("".join("01?"[y] for y in level[:, c]) for level in labels) for c in range(len(present))]


def test_a_caption_clamps_the_root_and_all_of_a_missing_class():
    assert clamps([1, 0]) == ["1 ?? ????", "0 00 0000"]


def test_a_box_clamps_what_holds_it_and_what_it_does_not_touch():
    boxes = [[0, 0.1, 0, 0.5, 1], [1, 0.8, 0, 0.9, 1], [1, 0.3, 0, 0.6, 1]]
    assert clamps([1, 1, 1], boxes=boxes) == ["1 10 ??00", "1 ?1 0??1", "1 ?? ????"]


def test_a_mask_gives_each_leaf_its_majority_and_void_has_no_vote():
    mask = [1, 1, 3, VOID, VOID, 2, VOID, VOID, VOID, 0, 0, 1]
    assert clamps([1, 1, 1, 0], mask) == ["1 1? 10?0", "1 1? 01?0", "1 0? 00?0", "0 00 0000"]


def test_a_class_without_a_mask_is_drawn_relative_to_its_surest_leaf():
    notes = [Annotation(np.ones(3, bool), mask, ()) for mask in (None, np.array([[0, 1, VOID]], np.uint8))]
    root, outlined = np.array([0.9, 0.9, 0.1]), outlined_classes(notes)
    leaves = np.array([[0.6, 0, 0], [0.4, 0, 0], [0, 0.1, 0], [0, 0.03, 0], [0, 0.01, 0], [0, 0, 0.09]])
    assert leaf_codes(root, leaves, True, outlined).tolist() == [1, 0, 2, 2, 0, 0]
    assert leaf_codes(root, leaves, False, outlined).tolist() == [1, 1, 2, 2, 2, 3]
