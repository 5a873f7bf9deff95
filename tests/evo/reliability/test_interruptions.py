"""A driver that is killed, told to stop, or left without disk space."""

import os
import resource
import shlex
import shutil
import signal
from itertools import count

import pandas as pd
import pytest

import evo
from benchmarks.chaos_drivers import is_gone, wait_until
from benchmarks.chaos_runs import tiny_run
from benchmarks.chaos_traps import Trap, at_checkpoint


def offered_command(said):
    """The words after `evo` in the last line."""
    return shlex.split(said.splitlines()[-1].partition("To continue: evo ")[2])


@pytest.mark.slow
def test_a_kill_in_every_write_of_a_run(drivers, command, local_run, out, check_undisturbed):
    for nth in count(1):
        trap = Trap("SIGKILL", nth=nth, moment="torn")
        driver = drivers.start(*local_run(2), traps=[trap])
        ending = driver.wait()
        if not driver.has_sprung(trap):
            break
        assert ending.code is None
        if (out / "config.yaml").exists():
            status = evo.status(out)
            assert (status.state, status.warnings) == ("interrupted", [])
            assert status.generation >= ending.errors.count("best")  # whatever it announced is safe
            evo.resume(out)
        else:
            command(*local_run(2))
        check_undisturbed(out, 2)
        assert not list(out.rglob("*.draft"))
        shutil.rmtree(out)
    assert ending.code == 0
    assert nth > 15


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:An extension of")
def test_an_extension_killed_again_and_again(command, finished_run, out, table, check_undisturbed):
    shutil.copytree(finished_run(2), out)
    for trap, generation in [
        (Trap("SIGKILL", "history.csv", nth=2, moment="torn"), 2),
        (Trap("SIGKILL", "00000001.jsonl"), 4),  # as it removes an old checkpoint
        (Trap("SIGKILL", "5-*.npz", moment="torn"), 5),
        (Trap("SIGKILL", "result.json"), 5),
    ]:
        command("resume", out, "--generations", 5, traps=[trap], code=None)
        assert (evo.status(out).state, evo.status(out).generation) == ("interrupted", generation)
        assert evo.load_model(out).predict(table).equals(evo.load_model(finished_run(2)).predict(table))
        assert evo.status(out).test == evo.status(finished_run(2)).test
    command("resume", out)
    check_undisturbed(out, 5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number", "code"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 143), (os.kill, signal.SIGKILL, None)],
)
def test_a_signal_in_an_endless_batch_on_ray(drivers, table, out, check_undisturbed, send, number, code):
    endless = at_checkpoint("stall", 2)
    driver = drivers.start(*tiny_run(table, out, 5), "--workers", 1, traps=[endless])
    driver.wait_for(endless)
    children = driver.process.children(recursive=True)
    send(driver.process.pid, number)
    ending = driver.wait()
    assert ending.code == code
    if code:
        assert ending.errors.splitlines()[-1].startswith("Stopped.")
        assert offered_command(ending.errors) == ["resume", str(out), "--workers", "1"]
    assert evo.status(out).generation == 2
    evo.resume(out, backend="local")
    check_undisturbed(out, 5)
    assert len(children) > 2
    wait_until(lambda: all(map(is_gone, children)))


@pytest.mark.parametrize(("action", "code"), [("SIGINT", 130), ("SIGTERM", 143), ("full_disk", 1)])
@pytest.mark.parametrize("file", ["test.npz", "00000002.jsonl", "model.npz"])
def test_the_offered_command_finishes_a_run_that_broke_off_in_mid_write(
    command, local_run, out, check_undisturbed, action, code, file
):
    said = command(*local_run(2), traps=[Trap(action, file, moment="torn")], code=code)
    assert "Traceback" not in said
    assert (f"{file}: No space left on device" in said) == (action == "full_disk")
    assert not list(out.rglob("*.draft"))
    assert "Warning" not in command(*offered_command(said))
    check_undisturbed(out, 2)


def test_the_offered_command_keeps_the_options_of_a_resume(command, finished_run, out):
    shutil.copytree(finished_run(2), out)
    words = ["resume", str(out), "--generations", "5", "--backend", "local"]
    assert offered_command(command(*words, traps=[Trap("SIGINT", "config.yaml")], code=130)) == words


def test_no_command_is_offered_before_anything_is_stored(command, local_run):
    said = command(*local_run(2), traps=[Trap("SIGINT", "config.yaml", moment="torn")], code=130)
    assert said.endswith("Stopped. Nothing was stored yet.\n")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_write_that_the_kernel_cuts_short(drivers, command, local_run, out, check_undisturbed):
    pause = at_checkpoint("pause", 4)
    driver = drivers.start(*local_run(5), traps=[pause])
    driver.wait_for(pause)
    good = {path: path.read_bytes() for path in (out / "checkpoints").iterdir()}
    size = len(good[out / "checkpoints" / "00000003.jsonl"]) * 4 // 5  # and more than it prints
    resource.prlimit(driver.process.pid, resource.RLIMIT_FSIZE, (size, size))
    driver.release(pause)
    ending = driver.wait()
    assert (ending.code, ending.errors.count("00000004.jsonl: File too large")) == (1, 1)
    assert {path: path.read_bytes() for path in (out / "checkpoints").iterdir()} == good
    command("resume", out)
    check_undisturbed(out, 5)


def test_an_interrupt_in_python_frees_the_folder(finished_run, out, monkeypatch, check_undisturbed):
    class Interrupt:
        def __init__(self, *_):
            raise KeyboardInterrupt

    shutil.copytree(finished_run(2), out)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as kept:
        patch.setattr("evo.search.driver.Answer", Interrupt)  # between a reply and its search
        evo.resume(out, generations=5)
    evo.resume(out)
    assert kept.traceback  # as a notebook keeps it
    check_undisturbed(out, 5)


def test_a_frame_that_was_never_stored_cannot_be_resumed(table, out, monkeypatch):
    config = evo.RunConfig(data={"target": "label"}, preset="paper", execution={"backend": "local"})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("evo.running.folder.write_record", lambda *_: 1 / 0)
        evo.run(config, out, data=pd.read_csv(table))
    with pytest.raises(evo.UserError, match="came from no file"):
        evo.resume(out)
