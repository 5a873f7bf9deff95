import json
import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from evo import load_model
from evo.report import assets
from evo.storage.store import open_store
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from tests.evo.report.pages import facts, plain, points, quick_run, report, rows, text, view, views

NAMES = ["<script>alert(1)</script>", "a \"b\" 'c' & d", "血圧の測定値" * 8, "</svg><img src=x>"]
CLASSES = ["<b>one</b>", '"two"', "три"]
FRAME = pd.DataFrame(load_iris().data, columns=NAMES).assign(kind=np.array(CLASSES)[load_iris().target])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("private place")
    FRAME.to_csv(home / "flowers.csv", index=False)
    folder, data = home / "<i>run", {"source": str(home / "flowers.csv"), "target": "kind"}
    result = quick_run(folder, data, "shallow", model={"pareto": True})
    return folder, result, report(folder)


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy")


def without(folder, *names):
    for name in names:
        (shutil.rmtree if (folder / name).is_dir() else type(folder).unlink)(folder / name)
    return folder


def test_scores_stand_beside_the_baseline(finished):
    _, result, page = finished
    assert (page.state, page.facts["generations"], page.notices) == ("finished", "3 of 3", "")
    for measure, value in result.test.items():
        shown = page.scores["test " + measure.replace("_", " ")]
        assert float(shown["model"]) == pytest.approx(value, rel=1e-3)
        assert float(shown["baseline"]) == pytest.approx(result.baseline[measure], rel=1e-3)


def test_confusion_counts_the_models_predictions_of_the_test_rows(finished):
    folder, _, page = finished
    test = FRAME.iloc[Bundle.from_bytes((folder / "data/test.npz").read_bytes()).arrays["rows"]]
    pairs = Counter(zip(test["kind"], load_model(folder).predict(test)["kind"], strict=True))
    shown = {plain(cell) for row in view(page.figure("Confusion"))["data"][0]["hovertext"] for cell in row}
    assert shown == {f"{true} → {said}: {pairs[true, said]}" for true in CLASSES for said in CLASSES}


def test_curves_follow_the_history_and_the_front(finished):
    folder, result, page = finished
    history = pd.read_csv(folder / "history.csv")
    loss = page.figures["Loss by generation"]
    lines = [points(loss, "median of the generation"), points(loss), points(page.figure("Diversity"))]
    for line, column in zip(lines, ["median", "best", "diversity"], strict=True):
        np.testing.assert_allclose(line, history[["generation", column]], rtol=1e-3)
    front = [(found.size, found.fitness) for found in result.pareto_front]
    np.testing.assert_allclose(points(page.figure("Loss against columns")), front, rtol=1e-3)


def test_the_network_has_each_column_on_its_side(tmp_path):
    roles = quick_run(tmp_path, {"target": "kind"}, frame=FRAME).best.description["roles"]
    for removed in [(), ("result.json", "model.npz")]:
        page = report(without(tmp_path, *removed))
        nodes = view(page.figure("The best network"))["data"][-1]
        named = ((plain(name), x) for name, x in zip(nodes["hovertext"], nodes["x"], strict=True) if name)
        drawn = {name: "input" if x < 0.5 else "output" for name, x in named}
        assert drawn == {name: role for name, role in roles.items() if role != "unused"}
        assert page.html.count("no proof of cause") == 1


def test_role_shares_come_from_the_traits(finished):
    folder, _, page = finished
    traits = [json.loads(line)["traits"] for line in (folder / "traits.jsonl").read_text().splitlines()]
    expected = [
        (name, [100 * each[role][at] / 4 for each in traits])
        for at, name in enumerate([*NAMES, "kind"])
        for role in traits[0]
    ]
    assert [(plain(each["meta"]), each["y"]) for each in view(page.figure("Roles as"))["data"]] == expected


def test_names_stay_text_and_nothing_is_fetched(finished):
    page = finished[2]
    assert text(page.root.find(".//h1/bdi")) == "<i>run"
    assert [name.text for name in page.figure("How they were").iter("bdi")] == [*NAMES, "kind"]
    assert not {"img", "b"} & {element.tag for element in page.root.iter()}
    assert [script.text for script in page.root.iter("script") if not script.get("type")] == [
        None,  # Plotly, which `Page` cuts out
        assets()["plots.js"],
    ]
    links = [v for each in page.root.iter() for k, v in each.items() if k in ("href", "src", "style")]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert "url(" not in page.html


def test_the_data_is_named_without_its_path(finished):
    page = finished[2]
    assert page.facts["data"] == "flowers.csv"
    assert "source: flowers.csv" in text(page.figure("config.yaml"))
    assert "private place" not in page.html


def test_an_uploaded_file_goes_by_the_name_that_it_was_given(finished):
    page = report(finished[0], filenames={"flowers.csv": r"<my> \1.csv"})
    assert page.facts["data"] == r"<my> \1.csv"
    assert r"source: <my> \1.csv" in text(page.figure("config.yaml"))
    assert "flowers.csv" not in page.html


def test_a_held_folder_is_running_and_only_read(folder):
    without(folder, "result.json", "model.npz")
    with (folder / "history.csv").open("a") as history:
        history.write("4,0.1,0.1,0.1,99,0,0\n5,0.")  # past the checkpoint, and torn
    with open_store(folder).locked():
        before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        page = report(folder)
        assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert (page.state, page.scores) == ("running", {})
    assert [generation for generation, _ in points(page.figure("Diversity"))] == [1, 2, 3]
    assert "The front" in page.figures
    assert report(folder).state == "interrupted"


@pytest.mark.parametrize("also", [(), ("run.json", "data", "history.csv", "traits.jsonl", "events.jsonl")])
def test_a_run_without_a_generation(folder, also):
    page = report(without(folder, "result.json", "model.npz", "checkpoints", *also))
    assert page.facts["generations"] == "0 of 3"
    assert "No generation is complete" in page.notices
    assert "Loss by generation" not in page.figures


def test_a_stopped_extension_keeps_its_scores_and_names_no_command(finished, folder):
    result = json.loads((folder / "result.json").read_text())
    (folder / "result.json").write_text(json.dumps(result | {"generations": 2}))
    page = report(folder)
    assert (page.state, page.scores) == ("interrupted", finished[2].scores)
    assert "end at generation 2" in page.notices and "evo resume" not in page.html


def test_harder_rows_members_and_constructed_columns_are_shown_and_no_cell(folder):
    result, manifest = (json.loads((folder / name).read_text()) for name in ("result.json", "run.json"))
    later = {
        "kind": "later",
        "column": "sold_on",
        "rows": 30,
        "test": {"error": 0.5},
        "baseline": {"error": 0.7},
    }
    result["details"] |= {"holdouts": [later], "features": [{"formula": "price / area", "gain": 0.25}]}
    result["details"]["ensemble"] = [{"weight": 0.6, "learner": "trees", "architecture": "80 trees"}]
    manifest["columns"] += [["remark", "text"], ["town", "9 categories: 'Secret', \"Secret's\" and 7 more"]]
    manifest["notes"] = [
        "Row 3 of column 'gone' holds 'Secret', unlike 'town', which isn't odd and can't be."
    ]
    for name, content in (("result.json", result), ("run.json", manifest)):
        (folder / name).write_text(json.dumps(content))
    page = report(folder)
    assert page.scores["test error"]["on later “sold_on”"] == "0.5" and page.facts["read as text"] == "remark"
    assert rows(page.figure("Beyond the random split"))[0][2:] == ["0.5", "0.7"]
    assert rows(page.figure("Constructed columns")) == [["price / area", "0.25"]]
    assert rows(page.figure("Members")) == [["60.0%", "trees", "80 trees"]]
    assert rows(page.figure("Notes")) == [[manifest["notes"][0].replace("Secret", "…")]]
    assert "Secret" not in page.html and ["9 categories", "town"] in rows(page.figure("How they were"))


def test_a_damaged_model_costs_only_its_plots(finished, folder):
    (folder / "model.npz").write_bytes(b"oops")
    page = report(folder)
    assert " copy/model.npz is damaged" in page.notices
    assert page.scores == finished[2].scores


def test_throughput_and_faults_come_from_the_events(folder):
    events = [{"kind": "started"}] * 3 + [
        {"kind": "worker_lost", "message": "Lost <u>. See /var/log/x.log"}
    ] * 2
    events += [{"kind": "generation", "generation": g, "seconds": s} for g, s in [(1, 9), (1, 2), (3, 0.5)]]
    (folder / "events.jsonl").write_text("".join(json.dumps({"time": 60, **each}) + "\n" for each in events))
    page, trained = report(folder), pd.read_csv(folder / "history.csv")["evaluations"]
    assert points(page.figure("Throughput")) == [(1, trained[0] / 2), (3, (trained[2] - trained[1]) / 0.5)]
    counts = facts(page.figure("Faults"))
    assert (counts["workers lost"], counts["workers that hung"], counts["times resumed"]) == ("2", "0", "2")
    assert rows(page.figure("Events")) == [["1970-01-01 00:01:00", "Lost <u>. See x.log"]] * 2


def test_the_loss_is_drawn_against_the_workers_cpu_time(finished):
    folder, _, page = finished
    spent = pd.read_json(folder / "events.jsonl", lines=True)["cpu_seconds"].dropna()
    assert (spent > 0).all()
    expected = np.column_stack([spent.cumsum(), pd.read_csv(folder / "history.csv")["best"]])
    np.testing.assert_allclose(points(page.figure("Loss against CPU time")), expected, rtol=1e-3)


def test_several_targets_in_an_object_store():
    frame, where = FRAME.drop(columns="kind"), "memory://report-tests/values"
    result = quick_run(where, {"target": NAMES[:2]}, frame=frame, search={"method": "random"})
    page, private = report(where), report(where, with_rows=True)
    for name in NAMES[:2]:
        assert f"RMSE {result.details['rmse_by_target'][name]:.4g} " in text(page.figure(f"{name}: true"))
        assert len(view(private.figure(f"{name}: each row"))["data"][0]["x"]) == (
            count := result.details["rows"]["test"]
        )
        assert len(view(page.figure(f"{name}: residuals"))["data"][0]["x"]) <= count / 5
    assert "each row" not in page.html


def test_no_target_and_no_search(tmp_path):
    quick_run(tmp_path, {"task": "completion"}, "shallow", FRAME, search={"method": "none"})
    page = report(tmp_path)
    filling = rows(page.figure("Imputation, by column"))
    assert [row[:2] for row in filling] == [*([name, "rmse"] for name in NAMES), ["kind", "error"]]
    assert float(filling[2][2]) < float(filling[2][3]) == pytest.approx(FRAME[NAMES[2]].std(), rel=0.3)
    assert page.facts["search"] == "none"


def test_no_test_rows(tmp_path):
    quick_run(tmp_path, {"target": "kind"}, frame=FRAME, split={"test": 0})
    page = report(tmp_path)
    assert (page.state, page.scores) == ("finished", {})
    assert "no test score" in page.notices


def test_a_run_in_which_every_genome_diverged(tmp_path):
    with pytest.raises(UserError, match="diverged"):
        quick_run(tmp_path, {"target": NAMES[0]}, frame=FRAME, model={"learning_rate": 1e30})
    page = report(tmp_path)
    assert "No genome has a finite fitness" in page.notices
    assert "no finite value" in text(page.figure("Loss by generation"))
    assert points(page.figure("Diverged")) == [(1, 4), (2, 4), (3, 4)]


def test_200_columns_100_classes_and_2000_generations_stay_small(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 200))).add_prefix("column ")
    frame["kind"] = [f"class {row % 100}" for row in range(300)]
    quick_run(
        tmp_path, {"target": "kind"}, frame=frame, search={"method": "none"}, model={"direction": "forward"}
    )
    with (tmp_path / "history.csv").open("a") as history, (tmp_path / "traits.jsonl").open("a") as traits:
        for generation in range(2, 2001):
            history.write(f"{generation},{1 / generation},{rng.random()},{rng.random()},{generation},0,0\n")
            counts = dict(
                zip(["input", "output", "unused"], rng.integers(9, size=(3, 201)).tolist(), strict=True)
            )
            traits.write(json.dumps({"generation": generation, "traits": counts}) + "\n")
    result = json.loads((without(tmp_path, "checkpoints") / "result.json").read_text())
    (tmp_path / "result.json").write_text(json.dumps(result | {"generations": 2000}))
    page = report(tmp_path)
    assert len(page.html.encode()) < 400_000
    assert len({t["meta"] for each in views(page.figure("Roles as")).values() for t in each["data"]}) == 201
    assert "20 of 200 inputs" in text(page.figure("The best network"))
    assert "Each point stands for 10 generations" in text(page.figure("Loss by generation"))


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(UserError, match="no run"):
        report(tmp_path)


def test_workers_and_the_command_line_import_no_drawing_code():
    code = "import sys, evo.cli, evo_core.families.causal, evo_workers.runner; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "evo_core.families.causal" in loaded
    drawing = {name for name in loaded.split() if re.search("jinja2|evo.report|plots", name)}
    assert drawing <= {"evo_core.plots"}  # plain data, in which a learner describes its layers
