"""Whole runs, through the command and the Python interface."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.running.start import prepare, run_in_memory
from evo_core.families.carving.family import CarvingFamily
from tests.core.problems import scores

DIGITS = load_digits()
IMAGES, LABELS = DIGITS.images[:400].astype(np.uint8), DIGITS.target[:400]
NAMES = np.array(["zero", "01", "<b>two</b>", *"3456789"])
SMALL = {"depth": 1, "width": 32, "steps": 150, "pretraining_steps": 40, "folds": 1, "ensemble": 1}


def config(data, population=2, **model):
    search = {"population": population, "generations": 1, "elites": 1}
    return evo.RunConfig(
        family="carving", data=data, model=SMALL | model, search=search, execution={"backend": "local"}
    )


def command(*words):
    return CliRunner().invoke(app, [str(word) for word in words])


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "digits.npz"
    parts = {"x_train": IMAGES[:300], "y_train": LABELS[:300], "x_test": IMAGES[300:], "y_test": LABELS[300:]}
    np.savez(path, **parts, class_names=NAMES)
    return str(path)


@pytest.fixture(scope="module")
def grown(digits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, evo.run(config({"source": digits}, growth=True, width=64, ensemble=2), folder)


@pytest.fixture
def table():
    """A bent function of a number and a category, with a column that doubles the number."""
    rng = np.random.default_rng(0)
    size, kind = rng.uniform(-2, 2, 300), rng.choice(["round", "flat"], 300)
    price = 1000 + 100 * np.abs(size) + 50 * (kind == "flat")
    return pd.DataFrame({"size": size, "twice": 2 * size, "kind": kind, "price": price})


@pytest.mark.parametrize(
    "model",
    [
        {"start": "logistic", "grouping": "clusters", "supervised": False},
        {"start": "pair", "components": 16, "dropout": 0.1},
        {"start": "random", "activation": "squareplus"},
        {"pretraining": "autoencoder", "activation": "sigmoid", "components": 0, "depth": 2},
        {"pretraining": "autoencoder", "activation": "relu", "components": 16},
        {"pretraining": "rbm", "components": 16},
        {"pretraining": "rbm", "components": 0, "depth": 3},  # a deep belief stack
        {"growth": True, "depth": 2, "width": 64},
    ],
    ids=lambda model: " ".join(map(str, model.values())),
)
def test_each_kind_of_network_learns_digits(digits, model):
    settings = {"taper": 1.0, "noise": 0.1, "shift": 0, "learning_rate": 0.02, "weight_decay": 0.05}
    _, result, _ = run_in_memory(config({"source": digits}, **settings | model), None)
    assert model.items() <= result.best.genome.items()
    assert result.test["error"] < 0.2


def test_carving_starts_faster_than_random_weights(digits):
    search = prepare(config({"source": digits}, steps=15, activation="sigmoid", noise=0.0, gain=2.0)).search
    carved = CarvingFamily().space(search).plain()
    random = carved.model_copy(update={"start": "random"})
    carved_loss, random_loss = scores(CarvingFamily(), search, [carved, random])
    assert carved_loss < random_loss


def test_the_command_predicts_the_test_part_as_the_result_scored_it(grown, digits):
    folder, result = grown
    outcome = command("predict", folder, digits)
    predicted = pd.read_csv(io.StringIO(outcome.stdout), dtype={"y": str})
    assert list(predicted) == ["y", *(f"p_{name}" for name in NAMES)]
    assert (predicted["y"] != NAMES[LABELS[300:]]).mean() == pytest.approx(result.test["error"])
    assert "only x_test is read" in outcome.stderr


def test_images_may_come_in_any_layout_but_not_any_size_or_scale(grown, tmp_path):
    model, images = evo.load_model(grown[0]), IMAGES[:3]
    expected = model.predict(images)
    np.save(tmp_path / "new.npy", images)
    for given in (images.reshape(3, -1), images[:, None], images[..., None] * 1.0, tmp_path / "new.npy"):
        pd.testing.assert_frame_equal(model.predict(given), expected)
    pd.testing.assert_frame_equal(model.predict(images[0]), expected[:1])
    with pytest.raises(evo.UserError, match="images of 8 × 8 pixels"):
        model.predict(images.reshape(3, 4, 16))
    with pytest.warns(evo.DataWarning, match="Scale them alike"):
        model.predict(images / 255)


def test_transform_gives_the_units_that_survived(grown):
    folder, result = grown
    features = evo.load_model(folder).transform(IMAGES[:5])
    assert features.shape == (5, [*result.details["best_widths"].values()][-1])


def test_the_report_shows_weights_and_rounds_and_keeps_names_as_text(grown):
    assert command("report", grown[0]).exit_code == 0
    page = (grown[0] / "report.html").read_text()
    assert re.search(r"First-layer weights.*data:image/png.*Widths over the rounds", page, re.DOTALL)
    assert "&lt;b&gt;two" in page
    assert "<b>two" not in page


def test_a_table_with_holes_and_two_numeric_targets(table, tmp_path):
    table = table.assign(tax=table["price"] / -10)
    holed = table.assign(twice=table["twice"].mask(table.index % 7 == 0))
    result = evo.run(config({"target": ["price", "tax"]}, noise=0.0), tmp_path, data=holed)
    assert result.test["rmse"] < result.baseline["rmse"] / 5
    predicted = evo.load_model(tmp_path).predict(holed[["kind", "twice", "size"]])
    np.testing.assert_allclose(predicted, table[["price", "tax"]], rtol=0.05)


def test_without_a_target_an_autoencoder_fills_holes(table, tmp_path):
    result = evo.run(config({"task": "completion"}, noise=0.0, steps=300), tmp_path, data=table)
    model = evo.load_model(tmp_path)
    filled = model.impute(table.assign(twice=table["twice"].mask(table.index < 50)))
    assert result.test["rmse"] < 0.7 * result.baseline["rmse"]
    assert (filled["twice"] - table["twice"])[:50].abs().mean() < 0.3
    pd.testing.assert_frame_equal(filled[50:], table[50:])
    with pytest.raises(evo.UserError, match="use impute"):
        model.predict(table)


def test_a_pareto_search_trades_parameters_for_loss():
    tiny = config({"source": "sklearn:iris"}, 8, width=[1, 32], steps=32, pareto=True, growth=False)
    _, result, _ = run_in_memory(tiny, None)
    front = sorted((found.size, -found.fitness) for found in result.pareto_front)
    assert len(front) > 1
    assert (np.diff(front, axis=0) > 0).all()
    assert result.best.size == result.details["best_parameters"]


@pytest.mark.parametrize("name", ["digits", "silhouettes", "mnist"])
def test_a_shipped_config_fits_images(name, digits):
    path = Path(__file__).parents[3] / "configs" / f"{name}.yaml"
    shipped = evo.RunConfig.load(path, data={"source": digits})
    initial_genomes = CarvingFamily().space(prepare(shipped).search).initial_genomes()
    assert len(initial_genomes) < shipped.search.population
    assert {genome.growth for genome in initial_genomes} == {False, True}
    assert {genome.pretraining for genome in initial_genomes} == {"none", "autoencoder", "rbm"}
