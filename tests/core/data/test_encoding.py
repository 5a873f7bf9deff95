import numpy as np
import pytest

from evo_core.data.encoding import Encoder
from evo_core.data.schema import Column, Schema
from evo_core.io.limits import MAX_CATEGORIES

nan = np.nan
SCHEMA = Schema(
    features=(
        Column(name="size", kind="numeric"),
        Column(name="colour", kind="categorical", categories=("blue", "green", "red", "teal")),
    ),
    targets=(Column(name="ripe", kind="categorical", categories=("no", "yes")),),
)
VALUES = np.array([[1, 0, 0], [3, 1, 1], [nan, 2, 1], [99, 3, 0]])


def test_scaling_and_coding_come_from_the_training_rows_alone():
    units = Encoder.learn(SCHEMA, VALUES, np.arange(3), "standard").encode(VALUES)
    wanted = [[-1, 1, -1, -1, -1], [1, -1, 1, -1, 1], [nan, -1, -1, 1, 1], [97, nan, nan, nan, -1]]
    np.testing.assert_array_equal(units, wanted)


@pytest.mark.parametrize("scaling", ["standard", "range", "robust"])
@pytest.mark.parametrize("size", [1, 1e-200, 1e200])
def test_decoding_undoes_encoding_at_any_magnitude(scaling, size):
    values = VALUES * [size, 1, 1]
    encoder = Encoder.learn(SCHEMA, values, np.arange(4), scaling)
    np.testing.assert_allclose(encoder.decode(encoder.encode(values)), values, rtol=1e-5)


def test_an_outlier_does_not_flatten_the_other_values():
    values = np.append(np.linspace(-1, 1, 99), 1e9)[:, None]
    units = Encoder.learn(Schema(features=SCHEMA.features[:1]), values, np.arange(100), "robust").encode(
        values
    )
    assert 0.8 < units[:99].std() < 1.1 and units[99] < 50


def test_only_the_commonest_categories_get_units():
    column = Column(name="town", kind="categorical", categories=tuple(map(str, range(50))))
    values = np.repeat(np.arange(50.0), np.arange(1, 51))[:, None]
    encoder = Encoder.learn(Schema(features=(column,)), values, np.arange(len(values)), "robust")
    assert encoder.codings[0].categories == tuple(range(50 - MAX_CATEGORIES, 50))


@pytest.mark.parametrize("scaling", ["standard", "range", "robust"])
def test_a_feature_that_was_constant_has_no_effect(scaling):
    values = np.array([[5, 1, 0], [5, 1, 1], [900, 2, 1], [nan, nan, 1]])
    units = Encoder.learn(SCHEMA, values, np.arange(2), scaling).encode(values)
    np.testing.assert_array_equal(units[2:], [units[1]] * 2)


@pytest.mark.parametrize("scaling", ["standard", "range", "robust"])
def test_rows_count_by_their_weight(scaling):
    rng = np.random.default_rng(0)
    columns = (
        Column(name="x", kind="numeric"),
        Column(name="c", kind="categorical", categories=tuple("abcd")),
    )
    schema = Schema(features=columns, targets=(Column(name="y", kind="numeric"),))
    values = np.column_stack([rng.normal(size=60), rng.integers(0, 3, 60), rng.normal(size=60)])

    def units(rows, weights=None):
        return Encoder.learn(schema, rows, np.arange(len(rows)), scaling, weights).encode(values)

    spoilt = np.vstack([values, [[1e9, 3, 9999]] * 20])
    for nothing in (0, 1e-12):
        np.testing.assert_array_equal(units(spoilt, np.repeat([1, nothing], [60, 20])), units(values))
    times = rng.integers(1, 5, 60)
    np.testing.assert_allclose(units(values, times * 1.0), units(values.repeat(times, axis=0)), atol=1e-6)
