"""The learners' inputs, and a deep network's gradients, against plain versions."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax

from evo_core.data.summaries import without_rare
from evo_core.learners.layout import date_parts, knots
from evo_core.learners.network.embedding import Embedding
from evo_core.learners.network.genes import DeepGenes
from evo_core.learners.network.training import BatchLoader, Training
from evo_core.learners.trees.binning import Binning
from evo_core.tabular.targets import TargetScale

LEVELS = np.array([0, 0, 3, 20, 0])
PLAIN = {
    "relu": lambda v: v.clip(0),
    "silu": lambda v: v * expit(v),
    "squareplus": lambda v: v + np.hypot(v, 1) - 1,
}


def features(rng, rows):
    x = np.column_stack([rng.integers(n, size=rows) if n else rng.normal(size=rows) for n in LEVELS])
    return np.where(rng.random(x.shape) < 0.1, np.nan, x)


def plain_loss(genes, loader, batch, layers, log_scales, table, classes):
    owners = [*loader.embedding.sources, *loader.embedding.listed.repeat(genes.category_width)]
    units = np.hstack([batch.units, table[batch.entries].reshape(len(batch.units), -1)])
    h = np.hstack([units * np.exp(log_scales[owners]), batch.causes])
    for layer, (weights, bias), mask in zip(genes.layers, layers, batch.masks, strict=False):
        before, h = h, PLAIN[layer.activation](h @ weights + bias) * (1 if mask is None else mask)
        if layer.skip:
            shared = min(h.shape[1], before.shape[1])
            h[:, :shared] += before[:, :shared]
    outputs = h @ layers[-1].weights + layers[-1].bias
    losses = np.square(outputs - batch.wanted) / 2
    if classes:
        losses[:, :classes] = -log_softmax(outputs[:, :classes], axis=1) * batch.wanted[:, :classes]
    return np.nansum(losses * batch.weights)


@pytest.mark.parametrize("embedding", ["none", "piecewise", "periodic"])
@pytest.mark.parametrize(
    ("has_classes", "is_cause"),
    [(True, [False] * 3), (True, [True] * 3), (False, [False] * 3), (False, [True, False, False])],
)
def test_every_gradient_is_the_slope_of_the_loss(embedding, has_classes, is_cause):
    rng = np.random.default_rng(0)
    layers = [
        {"width": width, "activation": activation, "dropout": dropout, "skip": skip}
        for width, activation, dropout, skip in [
            (6, "silu", 0.2, False),
            (4, "relu", 0.0, True),
            (5, "squareplus", 0.3, True),
        ]
    ]
    recipe = {"optimiser": "adam", "learning_rate": 0.01, "weight_decay": 1, "batch_size": 16, "epochs": 1}
    inputs = {"embedding": embedding, "resolution": 3, "category_width": 2, "input_scales": True}
    genes = DeepGenes(
        layers=layers, neighbours=False, cell_dropout=0.3, reconstruction=0.5, **recipe, **inputs
    )
    y = np.eye(3)[rng.integers(3, size=150)] if has_classes else rng.normal(size=(150, 3))
    data = SimpleNamespace(
        layout=SimpleNamespace(levels=LEVELS),
        x=features(rng, 150),
        y=y,
        weights=rng.uniform(0.5, 2, 150),
        unlabelled=features(rng, 40),
        classes=3 * has_classes,
        inputs=np.arange(4),
        outputs=np.array([4]),
        sides="".join(np.where(is_cause, "i", "o")),
    )
    loader = BatchLoader(genes, data, None, rng)
    learner = Training(genes, loader, None, rng)
    learner.input_parameters += rng.normal(0, 0.3, len(learner.input_parameters))
    batch = next(loader.batches(1))
    classes, of_inputs = 3 * (has_classes and not is_cause[0]), learner.input_parameters

    def loss():
        log_scales, table = of_inputs[:5], of_inputs[5:].reshape(-1, 2)
        return plain_loss(genes, loader, batch, learner.backprop.network.layers, log_scales, table, classes)

    for parameters, gradient in zip(
        [learner.backprop.parameters, of_inputs], learner.gradients(batch), strict=True
    ):
        slopes = []
        for at in range(len(parameters)):
            parameters[at] += 1e-6
            above = loss()
            parameters[at] -= 2e-6
            slopes.append((above - loss()) / 2e-6)
            parameters[at] += 1e-6
        assert np.abs(slopes).max() > 0.01
        np.testing.assert_allclose(gradient, slopes, atol=1e-5)


def test_ramps_interpolate_between_quantiles_and_a_missing_value_is_the_mean():
    rng = np.random.default_rng(1)
    x = rng.exponential(size=(500, 1)).astype(np.float32)
    embedding = Embedding.learn(x, np.array([0]), np.array([0]), "piecewise", 5, rng)
    np.testing.assert_allclose(knots(x[:, 0], 5), np.quantile(x, np.linspace(0, 1, 6)), atol=0.03)
    points = without_rare(x[:, 0], knots(x[:, 0], 5))
    assert not np.isin(points, x).any()
    ramps = np.column_stack([np.interp(x[:, 0], points[k : k + 2], [0, 1]) for k in range(5)])
    expected = np.hstack([x, ramps])
    np.testing.assert_allclose(embedding.fixed(x), expected - expected.mean(axis=0), atol=1e-4)
    assert not embedding.fixed(np.full((1, 1), np.nan, np.float32)).any()


def binned(x, levels, y):
    data = SimpleNamespace(
        x=x, layout=SimpleNamespace(levels=levels), inputs=np.arange(len(levels)), weights=None
    )
    return Binning.learn(data, y[None], 1.0)


def test_the_codes_of_many_categories_know_nothing_of_the_target():
    rng = np.random.default_rng(0)
    x = rng.integers(100, size=(900, 1)).astype(np.float32)
    assert binned(x, [100], rng.normal(size=900)).equals(binned(x, [100], x[:, 0]))


def test_codes_keep_the_order_of_numbers_and_sort_categories_by_their_mean():
    rng = np.random.default_rng(2)
    x = np.column_stack([rng.normal(size=900), rng.integers(4, size=900)]).astype(np.float32)
    y = np.array([5.0, -1, 9, 2])[x[:, 1].astype(int)]
    binning = binned(x, [0, 4], y)
    numbers, categories = binning.of(x).astype(int)
    assert (np.diff(numbers[x[:, 0].argsort()]) >= 0).all() and len(set(numbers)) > 900 / 9
    assert np.unique(numbers, return_counts=True)[1].min() >= 5
    assert abs(pd.Series(categories).corr(pd.Series(y), method="spearman")) == pytest.approx(1)
    assert np.array_equal(binning.of(x[:3]), binning.of(x)[:, :3])


def test_the_parts_of_a_date_are_those_of_the_calendar():
    dates = pd.to_datetime(["1969-07-20 20:17", "2000-02-29 00:00", "2024-12-31 06:00"])
    parts = date_parts(np.append((dates - pd.Timestamp(0)) / pd.Timedelta(days=1), np.nan))
    expected = [
        (dates.day_of_year - 1) / 365,
        (dates.day - 1) / 30,
        dates.day_of_week / 6,
        (dates.hour + dates.minute / 60) / 24,
    ]
    np.testing.assert_allclose((parts[:3].T + 1.5) / 3, expected, atol=1e-9)
    assert np.isnan(parts[3]).all()


def test_a_logarithmic_target_decodes_to_its_mean():
    targets = np.random.default_rng(3).lognormal(2, 0.8, (20_000, 1))
    scale = TargetScale.learn(targets, None, "log")
    truth = scale.encode(targets)
    np.testing.assert_allclose(scale.decode(truth), targets, rtol=1e-5)
    constant = np.zeros_like(truth)
    assert scale.decode(constant + scale.smearing(constant, truth, None))[0, 0] == pytest.approx(
        np.exp(2.32), rel=0.02
    )
