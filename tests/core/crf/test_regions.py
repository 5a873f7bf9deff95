from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import label as components
from scipy.spatial.distance import pdist

from evo_core.families.crf.features import GAMMA, Block, describe_leaves, learn_embedding, pooled
from evo_core.families.crf.regions import learn_codebooks, scene_of, segment
from evo_core.families.crf.settings import GROUPS


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)


@cache
def codebooks():
    return learn_codebooks([noise(16, 16)], np.random.default_rng(0))


def region_maps(pieces, tree):
    """From the leaves up, the region of each pixel."""
    maps = [pieces.leaf_of]
    for parents in reversed(tree.parents):
        maps.append(parents[maps[-1]])
    return maps


@pytest.mark.parametrize("segmenter", ["superpixels", "quadtree"])
@pytest.mark.parametrize("image", [noise(30, 41), noise(1, 20), noise(20, 1), noise(1, 1), 0 * noise(9, 9)])
def test_children_partition_their_parent_which_is_connected_and_has_their_mean(segmenter, image):
    scene = scene_of(image, codebooks(), 16)
    pieces = segment(scene, segmenter, 16)
    tree = pieces.tree(4, 2)
    leaves = np.hstack([block.values for block in describe_leaves(scene, pieces, GROUPS)])
    assert tree.sizes[0] == 1 and np.isfinite(leaves).all()
    for regions, features in zip(
        region_maps(pieces, tree), pooled(tree, leaves, pieces.areas)[::-1], strict=True
    ):
        assert np.unique(regions).tolist() == list(range(len(features)))
        for region, row in enumerate(features):
            assert components(regions == region)[1] == 1
            assert_allclose(row, leaves[pieces.leaf_of[regions == region]].mean(axis=0), atol=1e-6)


def test_a_quadtree_halves_each_side():
    pieces = segment(scene_of(noise(16, 24), codebooks(), 64), "quadtree", 64)
    tree = pieces.tree(4, 4)
    assert tree.sizes == (1, 4, 16, 64)
    assert (region_maps(pieces, tree)[2] == np.kron([[0, 1], [2, 3]], np.ones((8, 12)))).all()


def test_superpixels_merge_by_colour():
    is_left = np.tile(np.arange(32) < 11, (32, 1))
    image = (np.where(is_left[..., None], (200, 30, 30), (30, 30, 200)) + noise(32, 32) // 32).astype(
        np.uint8
    )
    pieces = segment(scene_of(image, codebooks(), 16), "superpixels", 16)
    halves = region_maps(pieces, pieces.tree(3, 8))[1]
    assert ((halves == halves[0, 0]) == is_left).all()


def test_the_embedding_keeps_the_distances_of_its_kernel():
    blocks = [Block(1.0, np.random.default_rng(0).normal(size=(20, 6)))]
    embedding = learn_embedding([blocks], 20, np.random.default_rng(0))
    rows = blocks[0].values / np.sqrt(blocks[0].values.var(axis=0).sum())
    ratios = pdist(embedding(blocks), "sqeuclidean") / -np.expm1(-GAMMA * pdist(rows, "sqeuclidean"))
    assert_allclose(ratios, ratios.mean(), rtol=0.01)
