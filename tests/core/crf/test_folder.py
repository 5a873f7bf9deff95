"""Reading a folder: labels.csv, classes.csv, images and masks."""

import re

import numpy as np
import pytest
from PIL import ExifTags, Image

import evo
from evo.running.start import prepare
from evo_core.errors import UserError
from evo_core.families.crf import images
from evo_core.families.crf.dataset import VOID, unpack_test
from evo_core.families.crf.images import read_photo
from evo_core.families.crf.labels import read_listing, split_captions
from evo_core.families.crf.preparation import read_collection
from evo_core.families.crf.settings import ImageSettings
from tests.core.crf.folders import CLASSES, NAMES, write_scenes

PHOTO = np.random.default_rng(0).integers(256, size=(6, 10, 3), dtype=np.uint8)
GREY = np.dstack([PHOTO[..., 0]] * 3)


@pytest.fixture
def table(tmp_path):
    return write_scenes(tmp_path, 6)[0]


def collect(folder, table=None):
    if table is not None:
        table.to_csv(folder / "labels.csv", index=False)
    return read_collection(read_listing(str(folder), ImageSettings()), ImageSettings())


def turned(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return {"exif": exif}


@pytest.mark.parametrize(
    ("name", "stored", "options", "expected"),
    [
        ("grey.png", GREY[..., 0], {}, GREY),
        ("deep.tif", GREY[..., 0].astype(np.uint16) * 257, {}, GREY),
        ("opaque.png", np.dstack([PHOTO, np.full((6, 10), 255, np.uint8)]), {}, PHOTO),
        ("clear.png", np.dstack([PHOTO, np.zeros((6, 10), np.uint8)]), {}, np.full_like(PHOTO, 255)),
        ("on its side.png", np.rot90(PHOTO), turned(6), PHOTO),
        ("the other side.png", np.rot90(PHOTO, -1), turned(8), PHOTO),
        ("upside down.png", np.rot90(PHOTO, 2), turned(3), PHOTO),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_image_becomes_upright_rgb(tmp_path, name, stored, options, expected):
    Image.fromarray(stored).save(tmp_path / name, **options)
    photo = read_photo(tmp_path / name, 128)
    assert photo.shape == (6, 10) and np.array_equal(photo.pixels, expected)


def test_a_large_rotated_jpeg_is_shrunk_and_keeps_its_own_size(tmp_path):
    upright = np.zeros((600, 1000, 3), np.uint8)
    upright[:300] = 255
    Image.fromarray(np.rot90(upright)).save(tmp_path / "phone.jpg", **turned(6))
    photo = read_photo(tmp_path / "phone.jpg", 100)
    assert photo.shape == (600, 1000) and photo.pixels.shape == (60, 100, 3)
    assert photo.pixels[:25].min() > 240 and photo.pixels[35:].max() < 15


def test_masks_boxes_and_captions_mix(tmp_path):
    _, pixels, masks = write_scenes(tmp_path, 6)
    found = collect(tmp_path)
    assert found.classes.names == tuple(NAMES) and found.classes.background and not found.notes
    assert np.array_equal(found.images, pixels) and np.array_equal(found.annotations[0].mask, masks[0])
    assert [note.present.tolist() for note in found.annotations] == [
        [k in m for k in (1, 2, 3, 4)] for m in masks
    ]
    place, *edges = found.annotations[1].boxes[0]
    down, across = np.nonzero(masks[1] == place + 1)
    assert np.multiply(edges, 32).tolist() == [across.min(), down.min(), across.max() + 1, down.max() + 1]


def test_a_mask_may_be_in_colour_or_at_another_scale(tmp_path, table):
    expected, colours = (
        collect(tmp_path).annotations[0].mask,
        ["000000", "ff0000", "00ff00", "0000ff", "ffff00"],
    )
    lines = (
        f"{line},{colour}\n"
        for line, colour in zip(CLASSES.split(), ["color", *("#" + c for c in colours)], strict=True)
    )
    (tmp_path / "classes.csv").write_text("".join(lines))
    palette = np.array([list(bytes.fromhex(colour)) for colour in colours], np.uint8)
    Image.fromarray(palette[expected].repeat(3, axis=0).repeat(3, axis=1)).save(tmp_path / "mask 0.png")
    assert np.array_equal(collect(tmp_path).annotations[0].mask, expected)


def test_zero_is_void_where_the_classes_say_so(tmp_path, table):
    before = collect(tmp_path).annotations[0].mask
    (tmp_path / "classes.csv").write_text(CLASSES.replace("background", "void"))
    assert np.array_equal(collect(tmp_path).annotations[0].mask, np.where(before, before, VOID))


@pytest.mark.parametrize(
    ("captions", "known", "expected"),
    [
        (["cow grass", "sky"], [], [["cow", "grass"], ["sky"]]),
        (["traffic light, sky", "sky"], [], [["traffic light", "sky"], ["sky"]]),
        (["['cow', 'grass']", "cow;sky|grass"], [], [["cow", "grass"], ["cow", "sky", "grass"]]),
        (["Traffic Light sky"], ["trafficlight", "sky"], [["Traffic Light", "sky"]]),
    ],
)
def test_captions_may_be_written_in_several_ways(captions, known, expected):
    assert split_captions(captions, known, bool(known)) == expected


def test_what_is_left_out_gets_a_note(tmp_path, table):
    table.loc[2, "labels"], table.loc[5, "image"] = "", "scene 0.png"
    found = collect(tmp_path, table)
    assert len(found.images) == 4 and found.annotations[0].mask is not None
    assert "no label, left out: 'scene 2.png'" in found.notes[0] and "same pixels" in found.notes[1]


def test_every_unreadable_image_is_named(tmp_path, table):
    (tmp_path / "scene 1.png").write_bytes((tmp_path / "scene 1.png").read_bytes()[:200])
    (tmp_path / "scene 2.png").write_text("no image")
    (tmp_path / "scene 4.png").unlink()
    with pytest.raises(
        UserError, match=r"(?s)row 2: .*scene 1.png.*row 3: .*scene 2.png.*row 5: .*scene 4.png"
    ):
        collect(tmp_path)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("labels", "dsic", "no class 'dsic'.*'disc'"),
        ("boxes", "disc 1 2 3", "is no box"),
        ("boxes", "disc 20 20 8 8", "not a width and a height"),
        ("boxes", "disc 0.1 0.1 0.5 0.5", "Give it in pixels"),
        ("boxes", "disc 0 0 90 90", "leaves the image"),
        ("mask", "scene 1.png", "has the colour #"),
        ("mask", "wide.png", "other proportions"),
        ("mask", "nines.png", "holds the id 9"),
        ("mask", "nines.jpg", "is a JPEG"),
        ("split", "holdout", "train, val or test"),
        ("image", "", "labels but no image"),
    ],
)
def test_a_mistake_is_named_with_its_row(tmp_path, table, column, cell, message):
    for name, width in (("wide.png", 64), ("nines.png", 32), ("nines.jpg", 32)):
        Image.new("L", (width, 32), 9).save(tmp_path / name)
    table.loc[1, column] = cell
    with pytest.raises(UserError, match=f"labels.csv, row 2: .*{message}"):
        collect(tmp_path, table)


def test_too_much_is_refused_before_it_is_decoded(tmp_path, table, monkeypatch):
    monkeypatch.setattr(images, "MAX_FILE_PIXELS", 1000)
    with pytest.raises(UserError, match="more than 1,000 pixels"):
        collect(tmp_path)
    (tmp_path / "labels.csv").write_text("image,labels\n" + "absent.png,disc\n" * 800)
    with pytest.raises(UserError, match="800 images; the limit at a size of 512 is 762"):
        prepare(evo.RunConfig(family="crf", data={"source": str(tmp_path), "size": 512}))


def test_the_split_column_is_kept_and_test_images_leave_no_trace(tmp_path, table):
    table.assign(split=["train"] * 3 + ["test", "val", "Test"]).to_csv(tmp_path / "labels.csv", index=False)
    config = evo.RunConfig(family="crf", data={"source": str(tmp_path)})
    before = prepare(config)
    Image.fromarray(PHOTO).save(tmp_path / "scene 5.png")
    after = prepare(config)
    assert after.search.to_bytes() == before.search.to_bytes()
    assert [image.shape[:2] for image in unpack_test(after.test)[0]] == [(32, 32), (19, 32)]


def test_class_ids_may_be_saved_as_floats(tmp_path, table):
    clean = collect(tmp_path).classes
    (tmp_path / "classes.csv").write_text(re.sub(r"(\d),", r"\1.0,", CLASSES))
    assert collect(tmp_path).classes == clean


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("background", "Blue Sky", "'Blue Sky' the id 0"), ("disc", "", "no name for the id 1")],
)
def test_a_mistake_in_the_classes_is_named(tmp_path, table, old, new, cause):
    (tmp_path / "classes.csv").write_text(CLASSES.replace(old, new))
    with pytest.raises(UserError, match=cause):
        collect(tmp_path)
