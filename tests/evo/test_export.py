"""onnxruntime is the oracle: on raw columns, an exported model must answer as the model does."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.export import to_onnx, why_not
from evo.running.start import prepare, run_in_memory
from evo_core.families.causal.deep.cost import Costs
from evo_core.families.causal.deep.ensemble import DeepValidation, Job
from evo_core.families.causal.deep.estimator import Estimator, Head
from evo_core.families.causal.deep.family import DeepFamily
from evo_core.families.causal.deep.genome import Architecture, ShallowNetwork
from evo_core.families.causal.deep.model import DeepModel
from evo_core.families.causal.deep.space import NETWORK, STEPS
from evo_core.families.causal.shallow.space import BINNED

pytestmark = pytest.mark.filterwarnings("ignore::evo.DataWarning")
RELEASED = Path(__file__).parent / "fixtures/format-1"
TASKS = {"two classes": "ill", "three classes": "grade", "two values": ["cost", "stay"]}


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    age, dose = rng.integers(20, 90, rows).astype(float), rng.lognormal(size=rows)
    day = pd.Timestamp("2019-11-20") + pd.to_timedelta(rng.integers(0, 40_000, rows), "h")
    ward, town = rng.integers(3, size=rows), rng.integers(40, size=rows)
    risk = age / 20 + np.log(dose) + ward + day.month.to_numpy() / 6 + town % 3 + rng.normal(size=rows) / 2
    features = pd.DataFrame(
        {
            "age": age,
            "dose (µg)": dose,
            "ward": np.array(["north", "south", "é"])[ward],
            "town": [f"t{number}" for number in town],
            "smokes": rng.choice(["yes", "no"], rows),
            "seen": day.astype(str),
            "tick": 1.0,
        }
    )
    targets = {
        "ill": risk > 6,
        "grade": np.digitize(risk, [5, 7]),
        "cost": np.exp(risk / 2),
        "stay": age + dose,
    }
    return features.mask(rng.random(features.shape) < 0.1), pd.DataFrame(targets)


def new_rows():
    """More than a block of them: training rows, whose neighbours tie, unseen ones, and odd ones."""
    rows = pd.concat([patients(240, 0)[0].head(50), patients(100, 1)[0]], ignore_index=True)
    rows.loc[0] = np.nan
    rows.loc[1, ["age", "dose (µg)", "ward", "town", "tick"]] = [1e4, np.inf, "west", "elsewhere", 7]
    rows.loc[2:60, "age"] += 0.5
    return rows


def config(task, **sections):
    return evo.RunConfig(data={"target": TASKS[task]}, execution={"backend": "local"}, **sections)


def table(task):
    features, targets = patients(240, 0)
    return features.join(targets[TASKS[task]])


def session(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


def answers(runtime, rows):
    feed = {
        each.name: rows[each.name].astype(object).fillna("").astype(str).to_numpy(object)
        if each.type == "tensor(string)"
        else rows[each.name].to_numpy(float)
        for each in runtime.get_inputs()
    }
    return dict(zip((each.name for each in runtime.get_outputs()), runtime.run(None, feed), strict=True))


def check(model, rows):
    content = to_onnx(model)
    onnx.checker.check_model(content, full_check=True)
    runtime, wanted = session(content), model.predict(rows)
    for count in (len(rows), 1, 0):
        found, part = answers(runtime, rows.head(count)), wanted.head(count)
        if "values" in found:
            np.testing.assert_allclose(found["values"], part, rtol=0, atol=1e-4)
        else:
            np.testing.assert_allclose(found["probabilities"], part.iloc[:, 1:], rtol=0, atol=1e-5)
            assert found["label"].tolist() == part.iloc[:, 0].tolist()


def network(*layers, **genes):
    stack = [{"width": w, "activation": a, "dropout": 0, "skip": skip} for w, a, skip in layers]
    usual = {key: value for key, value in NETWORK.items() if key not in ("activation", "dropout")}
    return (
        usual | {"layers": stack, "resolution": 4, "epochs": 6, "batch_size": 64, "optimiser": "adam"} | genes
    )


def shallow(**genes):
    return {key: BINNED[key] for key in ShallowNetwork.model_fields} | {"hidden": 8, "steps": 32} | genes


DEEP = network((12, "relu", True), (16, "silu", True), (8, "squareplus", True))
ARCHITECTURES = {  # body, roles, the sides of two targets, head
    "piecewise with skips": (DEEP, "iiiiiii", "oo", Head()),
    "periodic": (network((8, "sigmoid", False), embedding="periodic"), "ii-iiio", "oo", Head()),
    "a listed category alone": (network((8, "relu", False), embedding="none"), "---i---", "oo", Head()),
    "backward": (DEEP | {"neighbours": False}, "ooooooo", "ii", Head()),
    "mixed": (DEEP | {"neighbours": False}, "oioi-oi", "io", Head()),
    "mixed the other way": (DEEP | {"neighbours": False}, "ioiioii", "oi", Head()),
    "neighbours among inputs": (DEEP, "iiiiiii", "oo", Head(layer=0, power=2, own_weight=0.3)),
    "neighbours that tie": (DEEP, "--i-i--", "oo", Head(layer=3, power=4, own_weight=0.1)),
    "steps": (STEPS | {"trees": 12, "depth": 4}, "iiiiiii", "oo", Head()),
    "symmetric steps": (
        STEPS | {"trees": 6, "depth": 8, "symmetric": True},
        "i-iiii-",
        "oo",
        Head(stage=0.55),
    ),
    "shallow": (shallow(), "iiiiiio", "oo", Head()),
    "shallow backward": (shallow(activation="squareplus"), "ooooooo", "ii", Head()),
    "shallow mixed": (shallow(activation="sigmoid"), "oioioii", "io", Head()),
}


@cache
def trainer(task):
    return DeepValidation(Costs(DeepFamily().dataset(prepare(config(task), table(task)).search)))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_architecture_of_the_default_preset(name, task):
    (body, roles, sides, head), validation = ARCHITECTURES[name], trainer(task)
    has_values, features = task == "two values", validation.dataset.features
    transform = "log" if has_values and len(name) % 2 else "none"
    genome = Architecture(roles=roles, sides=sides[: 1 + has_values], target_transform=transform, body=body)
    job = Job(genome=genome, head=head, calibration=(0.1, -0.1) if has_values else (1.3,), number=0)
    estimator = Estimator.from_bundle(validation.fit(job.model_dump_json()), features)
    check(DeepModel(features.encoded, [estimator], [1.0], 1.2, panel=None), new_rows())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    table("two classes").to_csv(folder / "train.csv", index=False)
    data = {"source": str(folder / "train.csv"), "target": "ill"}
    quick = {"search": {"effort": 0.05}, "execution": {"backend": "local"}}
    evo.run(evo.RunConfig(data=data, model={"threshold": 0.2}, **quick), folder / "run")
    return folder / "run"


def test_the_command_writes_an_ensemble_that_runs_without_us(run, tmp_path):
    ended = CliRunner().invoke(app, ["export", str(run), "--out", str(tmp_path / "model.onnx")])
    assert ended.exit_code == 0 and "a date as a string" in ended.stdout
    rows = new_rows()
    texts = rows.select_dtypes(exclude=float).fillna("").to_dict("list")
    program = """
import json, sys
sys.modules.update(dict.fromkeys(["evo", "evo_core", "evo_workers", "onnx", "pandas"]))
import numpy, onnxruntime
feed = {name: numpy.array(cells) for name, cells in json.load(sys.stdin).items()}
found = onnxruntime.InferenceSession("model.onnx").run(["label", "probabilities"], feed)
print(json.dumps([each.tolist() for each in found]))
"""
    feed = json.dumps(rows.to_dict("list") | texts)
    output = subprocess.check_output(
        [sys.executable, "-I", "-c", program], input=feed, cwd=tmp_path, text=True
    )
    (labels, probabilities), wanted = json.loads(output), evo.load_model(run).predict(rows)
    np.testing.assert_allclose(probabilities, wanted.iloc[:, 1:], atol=1e-4)
    assert labels == wanted["ill"].tolist()


def test_cells_that_were_never_missing_in_training():
    whole = table("two values").dropna(subset=["age", "seen"])
    model = run_in_memory(config("two values", search={"effort": 0.05}), whole)[0]
    assert len(model.always_known) >= 2
    check(model, new_rows())


QUICK = {"search": {"population": 3, "generations": 1}}
OTHERS = {
    "shallow": {"preset": "shallow", "model": {"steps": 32, "hidden": 8, "folds": 2}},
    "backward": {
        "preset": "shallow",
        "model": {"steps": 32, "hidden": 8, "folds": 2, "direction": "backward"},
    },
    "carving": {
        "family": "carving",
        "model": {"width": [4, 8], "steps": 16, "pretraining_steps": 8, "folds": 1},
    },
}


@pytest.mark.parametrize("task", ["three classes", "two values"])
@pytest.mark.parametrize("name", OTHERS)
def test_the_preset_shallow_and_carving(name, task):
    check(run_in_memory(config(task, **QUICK, **OTHERS[name]), table(task))[0], new_rows())


@pytest.mark.parametrize("name", ["default", "carving"])
def test_released_models(name):
    model = evo.load_model(RELEASED / name)._model
    check(model, pd.read_csv(RELEASED / f"{name}-rows.csv"))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("paper", "`paper`"),
        ("crf", "`crf`"),
        ("interventions", "`interventions`"),
        ("completion", "without a"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(name, words, tmp_path):
    ended = CliRunner().invoke(app, ["export", str(RELEASED / name), "--out", str(tmp_path / "model.onnx")])
    assert ended.exit_code == 2 and words in " ".join(ended.stderr.split())
    assert not list(tmp_path.iterdir())


def test_a_subclass_is_refused_since_it_may_predict_otherwise(run):
    model = evo.load_model(run)._model
    own = type("Mine", (DeepModel,), {})(model.encoded, model.estimators, model.weights, panel=model.panel)
    assert why_not(model) is None and "`Mine`" in why_not(own)


def test_a_column_may_have_the_name_of_an_output(run):
    model = evo.load_model(run)._model
    first, second, *rest = model.schema.features
    renamed = (
        first.model_copy(update={"name": "label"}),
        second.model_copy(update={"name": "constant_3"}),
        *rest,
    )
    encoded = replace(model.encoded, schema=model.schema.model_copy(update={"features": renamed}))
    with pytest.warns(evo.DataWarning, match="'label_'"):
        runtime = session(to_onnx(replace(model, encoded=encoded)))
    found = answers(runtime, new_rows().rename(columns={first.name: "label", second.name: "constant_3"}))
    assert found["label_"].tolist() == model.predict(new_rows())["ill"].tolist()
