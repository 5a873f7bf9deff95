"""Whole runs, through the command and the Python interface."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import evo
from evo.report import assets, render_report
from evo.running.manifest import source_checksum
from evo.running.start import run_in_memory
from evo.storage.store import open_store
from evo_core.families.crf.features import _landmarks
from tests.core.crf.folders import NAMES, write_scenes
from tests.evo.test_cli import command

MARKUP = "<b>disc</b>"
COLOUR_ALONE = dict.fromkeys(["texture", "gradients", "position", "context"], False)


def config(source, model=None, **data):
    return evo.RunConfig(
        family="crf",
        data={"source": str(source), **data},
        model={"dimensions": 16, "steps": 15, "levels": 3, **COLOUR_ALONE, **(model or {})},
        search={"method": "none"},
        execution={"backend": "local"},
    )


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    _, images, masks = write_scenes(folder, 45)
    for name in ("labels.csv", "classes.csv"):
        (folder / name).write_text((folder / name).read_text().replace("disc", MARKUP))
    return folder, images, masks


@pytest.fixture(scope="module")
def finished(scenes, tmp_path_factory):
    evo.run(config(scenes[0]), folder := tmp_path_factory.mktemp("run"))
    return folder


def test_the_command_writes_a_mask_of_each_images_own_size(finished, scenes, tmp_path):
    _, images, masks = scenes
    (new := tmp_path / "new/deeper").mkdir(parents=True)
    Image.fromarray(images[0]).resize((96, 96)).save(new / "a.jpg", quality=95)
    Image.fromarray(images[0][:24]).convert("RGBA").save(new.parent / "A.png")
    out = tmp_path / "out"
    assert command("predict", finished, new.parent, "--out", out).exit_code == 0
    assert "is in use" in command("predict", finished, new.parent, "--out", out).stderr

    answers = pd.read_csv(out / "predictions.csv")
    assert answers["image"].tolist() == ["A.png", "deeper/a.jpg"] and answers["mask"].str.lower().is_unique
    truths = masks[0][:24], masks[0].repeat(3, axis=0).repeat(3, axis=1)
    for (_, row), truth in zip(answers.iterrows(), truths, strict=True):
        assert np.mean(np.asarray(Image.open(out / row["mask"])) == truth) > 0.9
        assert (row.filter(like="p_") > 0.5).tolist() == [code in truth for code in (1, 2, 3, 4)]
    assert pd.read_csv(out / "classes.csv")["name"].tolist() == ["background", MARKUP, *NAMES[1:]]


def test_an_unreadable_image_is_named_and_nothing_is_written(finished, scenes, tmp_path):
    shutil.copy(scenes[0] / "scene 0.png", tmp_path)
    (tmp_path / "torn.jpg").write_text("no image")
    refusal = command("predict", finished, tmp_path, "--out", tmp_path / "out")
    assert refusal.exit_code == 2 and "torn.jpg" in refusal.stderr and not (tmp_path / "out").exists()


def test_an_array_gets_the_answer_of_its_file(finished, scenes):
    (folder, images, _), model = scenes, evo.load_model(finished)
    assert np.array_equal(model.masks(np.array(images[:3]))[2], model.masks(folder / "scene 2.png")[0])


def test_the_report_shows_images_only_if_asked_and_keeps_names_as_text(finished):
    assert command("report", finished).exit_code == 0
    page = (finished / "report.html").read_text().replace(assets()["plotly.min.js"], "")
    assert "Scores by class" in page and "data:image/png" not in page
    page = render_report(open_store(finished), with_rows=True)
    assert "Overlays" in page and "data:image/png" in page and MARKUP not in page and "&lt;b&gt;disc" in page


@pytest.mark.parametrize(
    ("model", "keep_masks", "least"),
    [
        ({}, 0, 0.4),
        ({"learning": "em"}, 0.3, 0.7),
        ({"factor": "pairwise", "segmenter": "quadtree"}, 1, 0.55),
    ],
    ids=["captions alone", "em", "pairwise quadtree"],
)
def test_each_kind_of_field_finds_the_shapes(model, keep_masks, least):
    _, result, _ = run_in_memory(config("generator:shapes:80", model, keep_masks=keep_masks), None)
    assert result.test["mean_iou"] > least > 2 * result.baseline["mean_iou"]


def test_a_landmark_is_the_mean_of_the_likest_leaves_of_five_images():
    rows = np.array([[0.0], [0.01], [0.1], [0.2], [0.3], [0.4], [0.9], [0.5]])
    assert _landmarks(rows, np.array([0, 0, 1, 2, 3, 4, 4, 5]), 1) == pytest.approx(0.2)


def test_a_change_to_any_file_of_the_data_is_noticed_and_no_other(tmp_path):
    write_scenes(tmp_path, 6)
    checksums = [source_checksum(config(tmp_path))]
    for name in ("notes.txt", "scene 1.png", "mask 0.png", "classes.csv"):
        with (tmp_path / name).open("a") as file:
            file.write("\n")
        checksums.append(source_checksum(config(tmp_path)))
    assert checksums[0] == checksums[1] and len(set(checksums)) == 4
