"""The command as a user meets it."""

import errno
import gzip
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import evo
from evo.cli import app, terminal
from evo.cli.columns import show_columns
from evo.config.documents import parse_yaml
from evo.running.unseen import learned
from evo_core.bundle import Bundle
from tests.core.problems import patients

QUICK = ["--backend=local", "--preset=shallow", "--population=4", "--generations=2", "--set=model.steps=64"]
LABELS = ("01", "<=50K [b]")


def command(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    patients(classes=LABELS).to_csv(folder / "train.csv", index=False)
    return folder, command(
        "run", folder / "train.csv", "--target", "illness", "--out", folder / "run", *QUICK
    )


def test_a_run_tells_its_progress_on_stderr_and_its_result_on_stdout(finished):
    folder, outcome = finished
    result = json.loads((folder / "run/result.json").read_text())
    assert outcome.exit_code == 0
    assert (
        "generation 2/2  best" in outcome.stderr and "left" in outcome.stderr and LABELS[1] in outcome.stderr
    )
    for expected in (
        f"{result['test']['error']:.4g}",
        f"{result['baseline']['error']:.4g}",
        "fever",
        str(folder),
    ):
        assert expected in outcome.stdout
    assert pd.read_csv(folder / "run/history.csv")["generation"].tolist() == [1, 2]


def test_a_wide_tables_columns_fit_a_screen_and_texts_and_ids_stand_out(capsys):
    columns = [(f"sensor {at}", "numeric") for at in range(400)] + [("remark", "text")]
    columns += [
        ("customer", "ID, with 90 values"),
        ("town", "2 categories: 'a', 'b'"),
        ("y", "target, numeric"),
    ]
    show_columns(columns)
    lines = [" ".join(line.split()) for line in capsys.readouterr().err.splitlines()]
    assert lines[2].startswith("sensor 0, sensor 1") and lines[2].endswith("and 396 more numeric")
    assert lines[3:-1] == ["remark text", "customer ID", "town categories", "y target, numeric"]


def test_a_harder_score_stands_beside_the_random_one_within_a_screen(finished, tmp_path):
    run = shutil.copytree(finished[0] / "run", tmp_path / "run")
    result = json.loads((run / "result.json").read_text())
    scores = {
        name: dict.fromkeys(result["test"], value) for name, value in (("test", 0.777), ("baseline", 0.5))
    }
    result["details"]["holdouts"] = [{"kind": "entities", "column": "ward", "rows": 40, **scores}]
    result["details"]["features"] = [{"formula": f"a{at} / b", "gain": at} for at in range(30)]
    (run / "result.json").write_text(json.dumps(result))
    shown = command("resume", run).stdout
    assert "0.777 on new values of 'ward' (40 rows); the baseline has 0.5" in shown.splitlines()[2]
    assert "Constructed columns: a29 / b, a28 / b" in shown and len(shown.splitlines()) <= 24
    assert "test on new values of 'ward': error 0.777" in command("status", run).stdout
    assert json.loads(command("status", run, "--json").stdout)["holdouts"] == result["details"]["holdouts"]


def test_evaluate_scores_no_row_that_the_model_has_learned_from(finished, tmp_path):
    run, train = finished[0] / "run", finished[0] / "train.csv"
    result, rows = json.loads((run / "result.json").read_text()), pd.read_csv(train, dtype=str)
    rows[::-1].to_csv(tmp_path / "saved again.csv", index=False, sep=";")
    for model, table in ((run, train), (run / "model.npz", tmp_path / "saved again.csv")):
        outcome = command("evaluate", model, table, "--json")
        assert json.loads(outcome.stdout)["test"] == pytest.approx(result["test"], rel=1e-5)
        assert "has learned from" in outcome.stderr
    assert f"on {result['details']['rows']['test']} rows;" in command("evaluate", run, train).stdout

    tested = Bundle.from_bytes((run / "data/test.npz").read_bytes()).arrays["rows"]
    rows.drop(index=tested).head(20).to_csv(tmp_path / "learned.csv", index=False)
    refused = command("evaluate", run, tmp_path / "learned.csv")
    assert (refused.exit_code, refused.stdout) == (2, "") and "all these rows" in refused.stderr


def test_a_new_row_that_equals_a_training_row_by_chance_is_scored():
    rng = np.random.default_rng(0)
    for levels in (2, 4, 7):  # nearly all, most and a few rows have a twin
        training, new = rng.integers(levels, size=(2, 800, 5)).astype(float)
        assert not learned(new, training).any()
    assert learned(np.vstack([training, new]), training).tolist() == [True] * 800 + [False] * 800


def test_drift_names_the_column_that_moved(finished, tmp_path):
    rows = pd.read_csv(train := finished[0] / "train.csv")
    rows.assign(fever=rows["fever"] + 3).to_csv(tmp_path / "hot.csv", index=False)
    assert command("drift", finished[0] / "run", train).stdout.startswith("None of 3 columns")
    shown = command("drift", finished[0] / "run", tmp_path / "hot.csv").stdout
    assert shown.startswith("1 of 3 columns") and "fever" in shown and "noise" not in shown
    found = json.loads(command("drift", finished[0] / "run/model.npz", tmp_path / "hot.csv", "--json").stdout)
    assert [each["column"] for each in found if each["drifted"]] == ["fever"] and len(found) == 3


def test_an_explanation_in_words_names_the_class_and_the_telling_column(finished, tmp_path):
    (tmp_path / "new.csv").write_text("case,fever,rash,noise\nA7,41.5,pale,0\n")
    shown = command("explain", finished[0] / "run", tmp_path / "new.csv", "--top", 1, "--id", "case").stdout
    head, first, rest = shown.strip().splitlines()
    parts = pd.read_csv(io.StringIO(command("explain", finished[0] / "run", tmp_path / "new.csv").stdout))
    column = parts.drop(columns="base_value").iloc[0].abs().idxmax()
    assert head.startswith("case A7: the probability of '01' is ")
    assert first.split()[:3] == [f"{parts[column][0]:+.3g}", column, "="]
    assert rest.endswith("the other columns")


def test_a_run_starts_from_another_on_a_table_with_other_columns(finished, tmp_path):
    rows = patients(classes=LABELS).drop(columns="noise")
    rows.assign(pulse=rows["fever"] % 1).to_csv(tmp_path / "next.csv", index=False)
    outcome = command(
        "run", tmp_path / "next.csv", "--from", finished[0] / "run", "--out", tmp_path / "next", *QUICK
    )
    assert outcome.exit_code == 0 and "Starting from the best" in outcome.stderr
    assert evo.load_model(tmp_path / "next").predict(tmp_path / "next.csv").columns[0] == "illness"


def test_status(finished):
    run = finished[0] / "run"
    status = json.loads(command("status", run, "--json").stdout)
    assert (status["state"], status["generation"], status["test"]) == ("finished", 2, evo.resume(run).test)
    assert command("status", run).stdout.startswith("finished: generation 2 of 2")


def test_predictions_keep_the_labels_spelling_and_match_columns_by_name(finished, tmp_path):
    (tmp_path / "new.csv").write_text("noise;case;rash;extra;fever\n0,1;007;red;x;36,5\n?;=1+1;pale;y;41\n")
    outcome = command("predict", finished[0] / "run", tmp_path / "new.csv", "--id", "case")
    table = pd.read_csv(io.StringIO(outcome.stdout), dtype=str)
    assert list(table) == ["case", "illness", *(f"p_{label}" for label in LABELS)]
    assert table["case"].tolist() == ["007", "'=1+1"] and tuple(table["illness"]) == LABELS
    twin = evo.load_model(finished[0] / "run").predict(tmp_path / "new.csv")
    assert table["p_01"].map(float).tolist() == twin["p_01"].tolist()


def test_impute_changes_only_the_holes(finished, tmp_path):
    (tmp_path / "new.csv").write_text("fever,rash,noise,note\n41.50,,0.10,kept\n,red,-0.20,\n")
    command("impute", finished[0] / "run", tmp_path / "new.csv", "--out", tmp_path / "full.csv")
    _, first, second = (tmp_path / "full.csv").read_text().splitlines()
    assert first == "41.50,pale,0.10,kept" and second.endswith(",red,-0.20,")
    assert 36 < float(second.split(",")[0]) < 38.5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run {0}/train.csv --target ilness --out {1}", "Did you mean 'illness'"),
        ("run {0}/train.csv --out {1}", "--target"),
        ("run {0}/train.csv --target illness --no-target --out {1}", "not both"),
        ("run {0}/train.csv --target illness --set model.metric=rmse --out {1}", "classification takes"),
        ("run {0}/train.csv --target illness --set split.group=rsh --out {1}", "Did you mean 'rash'"),
        ("run {0}/train.csv --target illness --out {0}/run", "already holds a run"),
        ("run {0}/absent.yaml --out {1}", "Cannot read"),
        ("run ~$book.xlsx --target t --out {1}", "~$book.xlsx"),
        ("status {1}", "no run in"),
        ("resume {1}", "no run in"),
        ("predict {0}/run sklearn:iris", "'fever'"),
        ("predict {0}/run {0}/train.csv --out {0}/train.csv", "overwrite the input"),
        ("impute {0}/run file://{0}/train.csv --out {0}/run/../train.csv", "overwrite the input"),
        ("explain {0}/run {0} --out {0}/train.csv", "overwrite the input"),
        ("predict {0}/run {0}/train.csv --out {0}/run/model.npz", "belongs to the run"),
        ("predict {0}/run/model.npz {0}/train.csv --out {0}/run/trials.csv", "belongs to the run"),
        ("impute {0}/run {0}/train.csv --out {0}/run/checkpoints/9.jsonl", "belongs to the run"),
        ("explain {0}/run --out {0}/run/result.json", "belongs to the run"),
        ("export {0}/run --out {0}/run/data/search.npz", "belongs to the run"),
        ("predict {0}/run {0}/train.csv --out {1}/saved.npz", "is CSV"),
        ("predict {0}/run {0}/train.csv --out s3://bucket/answers.csv", "not an address"),
    ],
)
def test_a_mistake_exits_2_with_one_message_and_leaves_nothing(finished, tmp_path, words, message):
    outcome = command(*(word.format(finished[0], tmp_path / "out") for word in words.split()))
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert message in outcome.stderr and outcome.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("words", [["--help"], ["status", "{}/run"], ["predict", "{}/run", "{}/train.csv"]])
def test_reading_commands_do_not_import_ray(finished, words):
    words = [word.format(finished[0]) for word in words]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "evo", *words], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported and "ray" not in imported


def evo_process(*words, **how):
    return subprocess.run([sys.executable, "-m", "evo", *map(str, words)], capture_output=True, **how)


def test_a_failed_out_leaves_the_earlier_file_and_exits_1(finished, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (out := tmp_path / "answers.csv").write_text("earlier")
    monkeypatch.setattr("os.fsync", full)
    outcome = command("predict", finished[0] / "run", finished[0] / "train.csv", "--out", out)
    assert outcome.exit_code == 1 and "No space left" in outcome.stderr
    assert (out.read_text(), list(tmp_path.iterdir())) == ("earlier", [out])


def test_out_replaces_a_users_own_file_in_a_run_but_follows_no_link_to_the_runs(finished, tmp_path):
    words = ["predict", finished[0] / "run", finished[0] / "train.csv", "--out"]
    assert [command(*words, finished[0] / "run/predictions.csv").exit_code for _ in range(2)] == [0, 0]
    (tmp_path / "link.csv").symlink_to(finished[0] / "run/history.csv")
    assert "belongs to the run" in command(*words, tmp_path / "link.csv").stderr


def test_rows_come_from_standard_input(finished):
    rows = (finished[0] / "train.csv").read_bytes()
    piped = evo_process("predict", finished[0] / "run", "-", input=gzip.compress(rows))
    assert piped.stdout.decode() == command("predict", finished[0] / "run", finished[0] / "train.csv").stdout


def test_advice_is_a_flag(finished, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("fever,rash,noise\nhigh,red,1\n")
    assert (
        "use --set data.missing=high." in command("predict", finished[0] / "run", tmp_path / "new.csv").stderr
    )
    terminal.note("For codes, set `data.types.post code: categorical`.")
    assert capsys.readouterr().err == "Note: For codes, use --set 'data.types.post code=categorical'.\n"


def test_a_console_that_cannot_show_a_name_gets_escapes(monkeypatch):
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    terminal.show("体重")
    terminal.show_table(["größe"], [["体重"]])
    shown = console.buffer.getvalue()
    assert shown.count(rb"\u4f53\u91cd") == 2 and rb"gr\xf6\xdfe" in shown


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("content", "message"),
    [("a: " + "[" * 1000 + "]" * 1000, "nested"), ("a: &a [*a]", "nested"), (BOMB, "aliases")],
    ids=["deep", "endless", "aliases"],
)
def test_yaml_without_bounds_is_refused(tmp_path, content, message):
    (tmp_path / "run.yaml").write_text(content)
    outcome = command("run", tmp_path / "run.yaml", "--out", tmp_path / "out")
    assert outcome.exit_code == 2 and message in outcome.stderr


def test_yaml_may_use_aliases():
    assert parse_yaml("a: &a {x: 1}\nb: {<<: *a, y: 2}", "it")["b"] == {"x": "1", "y": "2"}
