"""A private Ray as a user's program meets it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import ray

from evo_core.errors import UserError
from evo_workers import Resources, open_evaluator
from evo_workers.ray.private import PrivateRay
from tests.workers.toys import ask, undisturbed, wait_until, workload

pytestmark = pytest.mark.slow

PRELUDE = """
import json, os, signal, ray
from tests.workers.toys import *
from evo_workers import open_evaluator

class Stop(BaseException): ...
def stop(*args): raise Stop
signal.signal(signal.SIGTERM, stop)
"""
BUSY = """
try:
    with open_evaluator("ray", workers=1) as pool:
        print(ray._private.worker._global_node.temp_dir)
        ask(pool, workload(os.environ["HOME"], {"0": (600, 1)}))
except (Stop, KeyboardInterrupt) as error:
    print(type(error).__name__)
"""


@pytest.fixture
def launch(tmp_path):
    """Runs a script with none of the tests' switches for Ray, from a folder with clashing packages."""
    home, cwd, temp = tmp_path / "home", tmp_path / "cwd", tmp_path / ("long" * 20)
    for folder in (home, temp, cwd / "core", cwd / "workers"):
        folder.mkdir(parents=True)
    for package in ("core", "workers"):
        (cwd / package / "__init__.py").write_text("raise ImportError('the wrong package')")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environment |= {"HOME": str(home), "TMPDIR": str(temp), "PYTHONPATH": str(Path(__file__).parents[2])}
    started = []

    def launch(code):
        command = [sys.executable, "-P", "-u", "-c", PRELUDE + code]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(psutil.Popen(command, cwd=cwd, env=environment, start_new_session=True, **pipes))
        return started[-1]

    yield launch
    for program in started:
        with suppress(psutil.NoSuchProcess):
            program.kill()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_is_silent_leaves_no_trace_and_opens_again(launch, tmp_path):
    program = launch(
        """
import contextlib, psutil
def state(): return dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGTERM)
before, events, hosts = state(), [], set()
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
for workers in (None, 3):
    with open_evaluator("ray", workers=workers, on_event=events.append) as pool:
        assert ask(pool, workload("..", {"1": ("die", 1)})).results == undisturbed()
        assert pool.workers == 1 and state() == before
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                links = process.net_connections()
                hosts |= {end.ip for link in links for end in (link.laddr, link.raddr) if end}
        folder = ray._private.worker._global_node.temp_dir
    assert state() == before and not os.path.exists(folder) and not psutil.Process().children()
try:
    signal.raise_signal(signal.SIGTERM)
except Stop:
    print(json.dumps({"hosts": list(hosts), "events": [event.message for event in events]}))
""".replace('".."', repr(str(tmp_path)))
    )
    output, errors = program.communicate()
    assert errors == ""
    seen = json.loads(output)
    assert set(seen["hosts"]) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert "Asked for 3 workers, but Ray has 1 CPU: using what there is." in seen["events"]
    assert not [path for path in tmp_path.glob("*/*") if path.parent.name != "cwd"]


@pytest.mark.parametrize(
    ("send", "number", "caught"),
    [
        (os.killpg, signal.SIGINT, "KeyboardInterrupt"),
        (os.killpg, signal.SIGTERM, "Stop"),
        (os.kill, signal.SIGKILL, ""),
    ],
)
def test_a_signal_in_mid_batch_leaves_nothing_behind(launch, tmp_path, send, number, caught):
    program = launch(BUSY)
    folder = Path(program.stdout.readline().strip())
    wait_until(lambda: any((tmp_path / "home").iterdir()))
    children = program.children(recursive=True)
    send(program.pid, number)
    output, errors = program.communicate(timeout=15)
    assert (output.strip(), errors) == (caught, "")
    wait_until(lambda: all(map(is_gone, children)) and not folder.exists())


def test_an_actor_out_of_memory_is_replaced(tmp_path, monkeypatch):
    # Any use is too much, so at its next look Ray's memory monitor kills the actor that is at work.
    monkeypatch.setenv("RAY_memory_usage_threshold", "0")
    monkeypatch.setenv("RAY_memory_monitor_refresh_ms", "12000")
    events = []
    with open_evaluator("ray", workers=1, on_event=events.append) as pool:
        assert ask(pool, workload(tmp_path, {"2": (600, 1)})).results == undisturbed()
    assert any("ran out of memory" in event.message for event in events)


def test_a_trial_that_does_not_fit_the_machine_is_refused():
    with pytest.raises(UserError, match="4000 CPUs"), open_evaluator("ray", resources=Resources(cpus=4000)):
        pass


def test_it_needs_its_token_even_where_authentication_is_switched_off(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    with open_evaluator("ray", workers=1) as pool:
        assert ask(pool, workload()).results == undisturbed()
        stranger = [sys.executable, "-m", "evo_workers.ray.cluster", ray.get_runtime_context().gcs_address]
        assert "needs a token" in subprocess.run(stranger, capture_output=True, text=True).stderr


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_losing_the_drivers_own_node_is_an_error(launch, ending):
    program = launch(f"""
import psutil
from evo_workers import ClusterLostError
try:
    with open_evaluator("ray", workers=1) as pool:
        load = workload()
        for generation in range(10**6):
            ask(pool, load)
            if generation == 300:
                [raylet] = [p for p in psutil.Process().children(recursive=True) if p.name() == "raylet"]
                raylet.{ending}()
except ClusterLostError:
    print("lost")
""")
    assert program.communicate()[0] == "lost\n"


@pytest.mark.parametrize(("owner", "step"), [(PrivateRay, "wait_for_address"), (ray, "init")])
def test_ctrl_c_during_the_start_is_not_lost_and_leaves_nothing(monkeypatch, owner, step):
    original, before, started = getattr(owner, step), psutil.Process().children(), []

    def interrupted(*args, **kwargs):
        started.extend(
            p
            for c in set(psutil.Process().children()) - set(before)
            for p in [c, *c.children(recursive=True)]
        )
        signal.raise_signal(signal.SIGINT)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, step, interrupted)
    with pytest.raises(KeyboardInterrupt), open_evaluator("ray", workers=1):
        pass
    assert not ray.is_initialized()
    assert set(psutil.Process().children()) <= set(before)
    wait_until(lambda: all(map(is_gone, started)))
