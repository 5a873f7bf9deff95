"""onnxruntime is the oracle: on raw columns, an exported model must answer as the model does."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.export import to_onnx, why_not
from evo.running.start import run_in_memory
from evo_core.learners.linear import LinearModel
from evo_core.learners.registry import LEARNERS
from evo_core.tabular.architecture import Architecture, Head
from evo_core.tabular.ensemble_model import EnsembleModel
from evo_core.tabular.folds import ALL
from evo_core.tabular.jobs import FitMember, Recipe
from evo_core.tabular.member import Member
from tests.core.problems import pipeline_of

pytestmark = pytest.mark.filterwarnings("ignore::evo.DataWarning")
RELEASED = Path(__file__).parent / "fixtures/format-1"
EXPORTED = ["target", "count", "group", "arithmetic", "effects"]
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
    alone = pd.concat(
        [model.predict([record]) for record in rows.head(8).to_dict("records")], ignore_index=True
    )
    pd.testing.assert_frame_equal(alone, wanted.head(8), rtol=1e-9)  # a single row takes short cuts
    for count in (len(rows), 1, 0):
        found, part = answers(runtime, rows.head(count)), wanted.head(count)
        if "values" in found:
            np.testing.assert_allclose(found["values"], part, rtol=0, atol=1e-5)
        else:
            np.testing.assert_allclose(found["probabilities"], part.iloc[:, 1:], rtol=0, atol=1e-6)
            assert found["label"].tolist() == part.iloc[:, 0].tolist()
    return runtime


def layers(*stack):
    return [{"width": w, "activation": a, "dropout": 0, "skip": skip} for w, a, skip in stack]


DEEP = {"layers": layers((12, "relu", True), (16, "silu", True), (8, "squareplus", True)), "resolution": 4}
DEEP |= {"embedding": "piecewise", "epochs": 3, "batch_size": 64, "optimiser": "adam"}
NARROW, SHALLOW = DEEP | {"layers": layers((8, "sigmoid", False))}, {"hidden": 8, "steps": 32, "bins": True}
FORMULAS = (
    "target(town)",
    "deviation(age;ward,seen:month)",
    'ratio(age,"dose (µg)")',
    "effects(town,age:4*ward)",
)
CLASSES, VALUES = ("two classes", "three classes"), ("two values",)
MEMBERS = {  # tasks, learner, genes, roles, the sides of two targets, head
    "piecewise with skips": (VALUES, "deep", DEEP, "iiiiiii", "oo", Head()),
    "periodic": (CLASSES[:1], "deep", NARROW | {"embedding": "periodic"}, "ii-iiio", "oo", Head()),
    "a listed category alone": (CLASSES[1:], "deep", NARROW | {"embedding": "none"}, "---i---", "oo", Head()),
    "backward": ((CLASSES[1], *VALUES), "deep", NARROW, "ooooooo", "ii", Head()),
    "mixed": ((CLASSES[0], *VALUES), "deep", NARROW, "oioi-oi", "io", Head()),
    "mixed the other way": (VALUES, "deep", NARROW, "ioiioii", "oi", Head()),
    "neighbours among inputs": (
        VALUES,
        "deep",
        NARROW,
        "iiiiiii",
        "oo",
        Head(layer=0, power=2, own_weight=0.3),
    ),
    "neighbours that tie": (
        CLASSES[1:],
        "deep",
        DEEP,
        "--i-i--",
        "oo",
        Head(layer=3, power=4, own_weight=0.1),
    ),
    "trees": (CLASSES, "trees", {"trees": 12, "depth": 4}, "iiiiiii", "oo", Head()),
    "symmetric": (
        VALUES,
        "trees",
        {"trees": 6, "depth": 8, "symmetric": True},
        "i-iiii-",
        "oo",
        Head(stage=0.55),
    ),
    "shallow": ((CLASSES[0], *VALUES), "shallow", SHALLOW | {"indicators": True}, "iiiiiio", "oo", Head()),
    "shallow backward": (CLASSES, "shallow", SHALLOW | {"activation": "squareplus"}, "ooooooo", "ii", Head()),
    "shallow mixed": (VALUES, "shallow", SHALLOW | {"activation": "sigmoid"}, "oioioii", "io", Head()),
    "linear": ((CLASSES[1], *VALUES), "linear", {}, "iiii-ii", "oo", Head()),
    "carving": ((CLASSES[1], *VALUES), "carving", {}, "iiiiiii", "oo", Head()),
}


@pytest.mark.parametrize("task", TASKS)
def test_every_kind_of_member_and_of_constructed_column(task):
    """Each member has an equal weight in one ensemble, where an error of any shows."""
    kinds = {"kinds": ["deep", "trees", "shallow", "linear", "carving"]}
    pipeline, members, has_values = pipeline_of(table(task), config(task, model=kinds)), [], task in VALUES
    training, preprocessor = pipeline.training, pipeline.training.preprocessor(FORMULAS, ALL)
    for at, (tasks, learner, genes, roles, sides, head) in enumerate(MEMBERS.values()):
        if task in tasks:
            usual = pipeline_of(
                table(task), config(task, model={"kinds": learner}, search={"effort": 0.05})
            ).space
            architecture = Architecture(
                learner=learner,
                genes=json.dumps(json.loads(usual.architecture(usual.plain()).genes) | genes),
                roles=roles,
                sides=sides[: 1 + has_values],
                target_transform="log" if has_values and at % 2 else "none",
                formulas=FORMULAS if "-" not in roles else (),
            )
            recipe = Recipe(
                architecture=architecture, head=head, calibration=(0.1, -0.1) if has_values else (1.3,)
            )
            stored = FitMember(recipe=recipe, formulas=FORMULAS, seed=0).run(training)
            members.append(Member.from_bundle(stored, preprocessor.layout, LEARNERS))
            assert (members[-1].neighbours is None) == (head.layer is None)
    weights = [1 / len(members)] * len(members)
    parts = {"preprocessor": preprocessor, "slopes": [0.05, 0.5, 2, 1, 0.3, 1.5, 0.8]}
    check(EnsembleModel(pipeline.dataset.encoded, members, weights, 1.2, **parts), new_rows())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    table("two classes").to_csv(folder / "train.csv", index=False)
    data = {"source": str(folder / "train.csv"), "target": "ill"}
    quick = {"search": {"effort": 0.05}, "execution": {"backend": "local"}}
    evo.run(evo.RunConfig(data=data, model={"threshold": 0.2, "features": EXPORTED}, **quick), folder / "run")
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


def test_text_is_refused_by_name_and_the_setting_that_is_advised_exports():
    rows = table("two values").dropna(subset=["age", "seen"]).reset_index(drop=True)
    rng = np.random.default_rng(0)
    rows["note"] = [
        " ".join(rng.choice(["seen", "today", "by", "the", "nurse", "and", "doctor"], 6)) for _ in rows.index
    ]
    rows.loc[::2, "note"] += " very grave"
    rows.loc[::2, ["cost", "stay"]] += 100
    rows["dose (µg)"] = rows["dose (µg)"].map("{:.2f} mg".format, na_action="ignore")
    quick = {"search": {"effort": 0.03}, "model": {"kinds": ["linear"]}}
    with pytest.raises(evo.UserError, match=r"with 'note'.*kind `text`") as refusal:
        to_onnx(run_in_memory(config("two values", **quick), rows)[0])
    quick["model"] |= {"features": yaml.safe_load(re.search("`model.features: (.*)`", str(refusal.value))[1])}
    model = run_in_memory(config("two values", **quick), rows)[0]
    assert len(model.always_known) >= 2  # so the imputer is in the graph
    runtime = check(model, new_rows().assign(note="very grave"))
    assert json.loads(runtime.get_modelmeta().custom_metadata_map["units"]) == {"dose (µg)": "mg"}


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
    own = type("Mine", (EnsembleModel,), {})(model.encoded, [], [], preprocessor=model.preprocessor)
    assert why_not(model) is None and "`Mine`" in why_not(own)
    predictor = type("Mine", (LinearModel,), {"scores": lambda self, rows: 0})(*np.empty((3, 0)))
    member = replace(model.estimators[0], predictors=[predictor], neighbours=None)
    assert "no method `onnx`" in why_not(replace(model, estimators=[member], weights=[1.0]))


def test_a_column_may_have_the_name_of_an_output_or_of_a_value_inside():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["label", "constant_3"])
    quick = config("two classes", search={"method": "none", "effort": 0.02}, model={"kinds": "linear"})
    model = run_in_memory(quick, rows.assign(ill=rows.sum(axis=1) > 0))[0]
    with pytest.warns(evo.DataWarning, match="'label_'"):
        runtime = session(to_onnx(model))
    assert answers(runtime, rows)["label_"].tolist() == model.predict(rows)["ill"].tolist()
