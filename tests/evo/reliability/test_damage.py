"""Folders that were damaged, changed or taken, and what is refused."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import evo
from benchmarks.chaos_runs import DAMAGE, tiny_run
from benchmarks.chaos_traps import at_checkpoint


@pytest.fixture
def run(finished_run, out):
    """Finished at generation 2."""
    return shutil.copytree(finished_run(2), out)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def refusal(command, out):
    """What a command says as it exits 2, having touched nothing."""

    def refusal(*words):
        before = contents(out)
        said = command(*words, code=2)
        assert contents(out) == before
        return said

    return refusal


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(command, run, check_undisturbed, damage):
    newest = run / "checkpoints" / "00000002.jsonl"
    newest.write_bytes(DAMAGE[damage](newest.read_bytes()))
    assert "is damaged" in evo.status(run).warnings[0]
    said = command("resume", run, "--generations", 5)
    assert "00000002.jsonl is damaged" in said
    assert "Resuming after generation 1" in said
    check_undisturbed(run, 5)


def test_without_any_checkpoint_the_search_starts_over(command, run, check_undisturbed):
    for path in list((run / "checkpoints").iterdir()):
        path.unlink()
        path.symlink_to("nowhere")
    assert "starts over" in command("resume", run)
    check_undisturbed(run, 2)


def test_a_lost_history_row_leads_to_no_doubled_one(command, local_run, out, finished_run):
    command(*local_run(5), traps=[at_checkpoint("SIGKILL", 4)], code=None)
    rows = (finished_run(5) / "history.csv").read_text().splitlines(keepends=True)
    edit(out / "history.csv", rows[2], "")
    for journal in ("traits.jsonl", "events.jsonl"):
        edit(out / journal, "\n", "\n7\n{}\n\0\0\n")
    assert "has lost rows" in command("resume", out)
    assert (out / "history.csv").read_text() == "".join(rows[:2] + rows[3:])
    assert (out / "traits.jsonl").read_text() == (finished_run(5) / "traits.jsonl").read_text()


@pytest.mark.parametrize("name", ["run.json", "result.json", "model.npz"])
def test_a_damaged_file_is_made_anew_as_its_message_says(run, check_undisturbed, name):
    (run / name).write_bytes(DAMAGE["torn"]((run / name).read_bytes()))
    with pytest.raises(evo.UserError, match=f"{name} is damaged. Delete it"):
        evo.load_model(run) if name == "model.npz" else evo.resume(run)
    (run / name).unlink()
    evo.resume(run)
    check_undisturbed(run, 2)


def test_no_changed_byte_in_a_model_goes_unnoticed(run, table):
    content, expected = (run / "model.npz").read_bytes(), evo.load_model(run).predict(table)
    for at in range(0, len(content), 97):
        (run / "model.npz").write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        try:
            assert evo.load_model(run).predict(table).equals(expected)
        except evo.UserError as error:
            assert "is damaged" in str(error)


@pytest.mark.parametrize("name", ["config.yaml", "run.json", "result.json", "checkpoints/00000002.jsonl"])
def test_a_newer_format_is_refused(run, refusal, name):
    (run / name).write_text(re.sub(r'(format"?: )\d', r"\g<1>99", (run / name).read_text(), count=1))
    assert f"{name} has format 99, and this evo reads up to" in refusal("resume", run, "--generations", 5)


def test_changed_data_is_refused(run, refusal):
    stored = run / "data" / "search.npz"
    stored.write_bytes(DAMAGE["zeroed"](stored.read_bytes()))
    assert "data/search.npz, has changed" in refusal("resume", run, "--generations", 5)
    stored.unlink()
    assert "data/search.npz, is missing" in refusal("resume", run, "--generations", 5)


def test_a_changed_source_never_reaches_the_run(command, refusal, table, out, tmp_path, check_undisturbed):
    source = shutil.copy(table, tmp_path / "source.csv")
    command(*tiny_run(source, out, 2), "--backend", "local")
    edit(source, "high", "low")
    assert "source.csv has changed. The run keeps to its own copy" in command(
        "resume", out, "--generations", 5
    )
    check_undisturbed(out, 5)
    (out / "run.json").unlink()
    assert "the data or the settings have changed" in refusal("resume", out, "--generations", 6)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [("seed: 0", "seed: 1", "seed = 0"), ("population: 6", "population: 7", "search.population = 6")],
)
def test_changed_settings_are_refused(run, refusal, old, new, named):
    edit(run / "config.yaml", old, new)
    assert f"began with {named}" in refusal("resume", run, "--generations", 5)


def test_other_libraries_get_a_warning(command, run):
    numpy = json.loads((run / "run.json").read_text())["environment"]["numpy"]
    edit(run / "run.json", f'"numpy": "{numpy}"', '"numpy": "0.1"')
    assert f"began on numpy 0.1 and goes on with {numpy}" in command("resume", run, "--generations", 3)


def test_a_run_cannot_be_shortened(run, refusal):
    assert "at generation 2 already" in refusal("resume", run, "--generations", 1)


def test_nothing_is_overwritten(run, refusal, local_run, table):
    assert "already holds a run" in refusal(*local_run(3))
    assert "is not empty" in refusal(*tiny_run(table, run / "data", 3))
    assert "is a file" in refusal(*tiny_run(table, run / "model.npz", 3))
    assert "is a file" in refusal(*tiny_run(table, run / "model.npz" / "below", 3))
    assert "There is no run" in refusal("resume", run / "absent")


def test_a_second_driver_is_refused(drivers, refusal, local_run, out, check_undisturbed):
    pause = at_checkpoint("pause", 3)
    first = drivers.start(*local_run(5), traps=[pause])
    first.wait_for(pause)
    assert evo.status(out).state == "running"
    assert "Another evo is working" in refusal("resume", out)
    assert "already holds a run" in refusal(*local_run(5))
    first.release(pause)
    assert first.wait().code == 0
    check_undisturbed(out, 5)


def test_readers_do_not_take_each_other_for_a_driver(run):
    with ThreadPoolExecutor(4) as threads:
        assert {status.state for status in threads.map(evo.status, [run] * 40)} == {"finished"}


def test_a_file_url_is_a_folder(command, table, out, check_undisturbed):
    command(*tiny_run(table, f"file://{out}", 2), "--backend", "local")
    check_undisturbed(out, 2)
