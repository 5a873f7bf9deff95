"""Files of arrays, as people save them."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.lib import format as npy

import evo
from evo.running.start import prepare
from evo_core.families.registry import find_family

X = np.random.default_rng(0).integers(256, size=(60, 5, 6), dtype=np.uint8)
Y = np.arange(60) % 3
NAMES = np.array(["=cat", "007", "dög"])
PARTS = {"x_train": X[:30], "y_train": Y[:30], "x_val": X[30:50], "y_val": Y[30:50]}
PARTS |= {"x_test": X[50:], "y_test": Y[50:]}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "arrays.npz"


@pytest.fixture
def prepared(file):
    def prepared(arrays=None, data=None, **sections):
        if arrays is not None:
            np.savez_compressed(file, **arrays)
        return prepare(
            evo.RunConfig(family="carving", data={"source": str(file), **(data or {})}, **sections)
        )

    return prepared


def dataset_of(prepared):
    return find_family("carving").space(prepared.search).plan.dataset


@pytest.mark.parametrize(
    "arrays",
    [
        {"X_train": X, "Y_train": Y},
        {"train_images": X, "train_labels": Y[:, None]},
        {"data": X.astype(">f4"), "target": Y.astype(float)},
        {"x": np.asfortranarray(X), "y": Y[None]},
        {"x": X[..., None], "y": Y.astype("S")},
        {"x": X[:, None], "y": np.eye(3)[Y]},
        {"x": X / 255, "y": Y, "classes": np.arange(3.0)},
        {"x": X, "y": Y, "x_test": X[:5], "notes": np.array([{}])},
        {"x": np.vstack([X, X[:2]]), "y": np.append(Y, [np.nan, np.inf])},
    ],
    ids=lambda arrays: " ".join(arrays),
)
def test_other_spellings_and_layouts_give_the_same_problem(prepared, arrays):
    clean, other = dataset_of(prepared({"x": X, "y": Y})), dataset_of(prepared(arrays))
    np.testing.assert_allclose(other.rows, clean.rows, atol=1e-6)
    assert other.image_shape == (5, 6, 1)
    assert other.encoded.schema.targets[0].categories == ("0", "1", "2")


def test_flat_rows_and_a_table_of_pixels_are_images_once_their_shape_is_given(prepared, tmp_path):
    table, shape = tmp_path / "pixels.csv", {"image_shape": [5, 6]}
    x = X * (np.arange(6) > 0)  # a table would drop these constant columns
    x[:, :, 1] = 255 * (x[:, :, 1] > 99)  # and take these for categories
    pd.DataFrame(x.reshape(60, -1)).add_prefix("pixel").assign(label=Y).to_csv(table, index=False)
    clean = dataset_of(prepared({"x": x, "y": Y})).rows
    assert (dataset_of(prepared({"x": x.reshape(60, -1), "y": Y}, shape)).rows == clean).all()
    assert (
        dataset_of(prepared(None, {"source": str(table), "target": "label", **shape})).rows == clean
    ).all()


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        ({"y": Y, "class_names": NAMES}, "auto", tuple(NAMES)),
        ({"y": Y + 1, "class_names": NAMES}, "auto", tuple(NAMES)),
        ({"y": np.eye(3, dtype=bool)[Y], "class_names": np.strings.encode(NAMES)}, "auto", tuple(NAMES)),
        ({"y": np.array(["1", "1.0", "NA"])[Y]}, "auto", ("1", "1.0", "NA")),
        ({"y": Y > 0}, "auto", ("False", "True")),
        ({"y": Y - 1}, "auto", ("-1", "0", "1")),
        ({"y": Y + 2**60}, "auto", tuple(str(2**60 + k) for k in range(3))),
        ({"y": np.float32(Y / 10)}, "classification", ("0", "0.1", "0.2")),
        ({"y": Y / 10}, "auto", ()),
        ({"y": np.arange(60)}, "auto", ()),
        ({"y": Y}, "regression", ()),
    ],
)
def test_labels_keep_their_names(prepared, labels, task, classes):
    [target] = dataset_of(prepared({"x": X, **labels}, {"task": task})).encoded.schema.targets
    assert target.categories == classes


def test_the_files_own_parts_are_kept_and_only_training_rows_are_sampled(prepared):
    made = prepared(PARTS, {"train_rows": 12})
    dataset = dataset_of(made)
    [fold], pixels = dataset.folds(1), dataset.values[:, :30]
    assert (pixels[fold.validation] == X[30:50].reshape(20, -1)).all()
    assert {tuple(row) for row in pixels[fold.train]} < {tuple(row.ravel()) for row in X[:30]}
    assert np.bincount(dataset.keys[fold.train]).tolist() == [4, 4, 4]
    assert (made.test.arrays["values"] == np.c_[X[50:].reshape(10, -1), Y[50:]]).all()


def test_test_images_leave_no_trace_in_the_search(prepared):
    changed = PARTS | {"x_test": X[:10] * 2.0, "y_test": Y[:10]}
    assert prepared(changed).search.to_bytes() == prepared(PARTS).search.to_bytes()


@pytest.mark.parametrize(
    ("arrays", "data", "note"),
    [
        (PARTS | {"x_train": X[:30] / 255}, {}, "x_test runs from 0 to 255, but x_train from 0 to 1"),
        ({"x": X, "y": Y, "x_test": X}, {}, "not used: 'x_test'"),
        ({"x": np.where(X[0, 0, 0] == X, np.inf, X), "y": Y}, {}, "counted as missing"),
        ({"x": np.resize(X, (60, 64)), "y": Y}, {}, "data.image_shape: [8, 8]"),
        (PARTS, {"train_rows": 4000}, "there are only 30"),
    ],
)
def test_what_looks_like_a_slip_gets_a_note(prepared, arrays, data, note):
    assert note in " ".join(prepared(arrays, data).notes)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": X, "arr_1": Y}, "It holds 'arr_0', 'arr_1'"),
        ({"x": X, "images": X, "y": Y}, "Keep one of them"),
        ({"x": X, "y": Y[1:]}, "60 rows, but y_train has the shape"),
        ({"x": X, "y": Y.astype(object)}, "Python objects"),
        ({"x": X.astype(str), "y": Y}, "must hold numbers"),
        ({"x": X[..., None, None], "y": Y}, "It must be"),
        ({"x": X[:5], "y": Y[:5]}, "at least 10"),
        ({"x": X * 0, "y": Y}, "nothing to learn from"),
        ({"x": X * np.nan, "y": Y}, "nothing to learn from"),
        ({"x": X, "y": Y * 0}, "is 0 in every row"),
        ({"x": X, "y": Y * np.nan}, "missing in every row"),
        ({"x": X, "y": Y, "class_names": NAMES[:2]}, "none for the label '2'"),
        ({"x": X, "y": Y, "class_names": NAMES[[0, 0, 1]]}, "a name twice"),
        ({"x": np.arange(1001), "y": np.arange(1001).astype(str)}, "the limit is 1,000"),
        (PARTS | {"x_test": X[50:].mT}, "one shape"),
        (PARTS | {"y_test": NAMES[Y[50:]]}, "must be alike"),
    ],
)
def test_bad_arrays_are_explained(prepared, arrays, message):
    with pytest.raises(evo.UserError, match=message):
        prepared(arrays)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"data": {"target": "class"}}, "Leave out data.target"),
        ({"data": {"image_shape": [6, 5]}}, "images of 5 × 6 pixels"),
        ({"data": {"task": "completion"}, "model": {"shift": 1}}, "needs labelled images"),
        ({"split": {"group": "x0"}}, "no named columns"),
        ({"model": {"folds": 3}}, "its own validation part"),
        ({"model": {"metric": "rmse"}}, "classification takes"),
        ({"model": {"pretraining": "rbm", "activation": "relu"}}, "sigmoid"),
    ],
)
def test_settings_that_do_not_fit_are_explained(prepared, sections, message):
    with pytest.raises(evo.UserError, match=message):
        prepared(PARTS, **sections)


def test_a_missing_cut_or_foreign_file_is_explained(prepared, file):
    with pytest.raises(evo.UserError, match="no file"):
        prepared()
    np.savez(file, x=X, y=Y)
    whole = file.read_bytes()
    for content in (b"", b"a,b\n1,2\n", whole[:-40], whole[:400] + bytes(50) + whole[450:]):
        file.write_bytes(content)
        with pytest.raises(evo.UserError, match="is damaged"):
            prepared()


@pytest.mark.parametrize("shape", [(10**7, 2), (60, 224, 224, 3), (10**6, 64, 64)])
def test_an_array_past_a_limit_is_refused_from_its_header_alone(prepared, file, shape):
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": shape})
    np.savez(file, y=Y)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(evo.UserError, match="the limit"):
        prepared()
