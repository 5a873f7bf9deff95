"""Real `evo` processes at a fraction of the cost: each is forked from one that has done the imports.

with Drivers() as drivers:
    ending = drivers.start("resume", folder, traps=[Trap("SIGKILL", "history.csv", moment="torn")]).wait()
"""

import faulthandler
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn, Self

import psutil

from benchmarks import chaos_traps
from benchmarks.chaos_traps import Trap
from evo_core.families.registry import FAMILIES

PATIENCE = 180.0  # seconds; only a hang takes so long
PRELOADED = (
    "evo_core.families.causal evo_core.data.frames evo.cli.endings "
    "evo.cli.summaries evo.running.start evo.sweep.running evo_workers.ray.pool"
)


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited for {PATIENCE:.0f} s in vain.")
        time.sleep(0.01)


def is_gone(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        # A killed process shows as a zombie while its other threads still hold its files and locks.
        is_dead = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return is_dead or not process.is_running()
    return True


@dataclass(frozen=True)
class Ending:
    code: int | None  # None if it was killed
    errors: str


@dataclass(frozen=True)
class Driver:
    process: psutil.Process
    notes: Path  # a folder with its output, and a mark from each trap that has sprung

    def has_sprung(self, trap: Trap) -> bool:
        return (self.notes / trap.name).exists()

    def wait_for(self, trap: Trap) -> None:
        wait_until(lambda: self.has_sprung(trap) or is_gone(self.process))
        if not self.has_sprung(trap):
            raise RuntimeError(f"The driver ended before {trap}: {self.wait()}")

    def release(self, pause: Trap) -> None:
        (self.notes / f"{pause.name}.over").touch()

    def wait(self) -> Ending:
        try:
            wait_until(lambda: is_gone(self.process))
        except TimeoutError as error:
            self.process.send_signal(signal.SIGUSR1)  # so that it says where it hangs
            time.sleep(1)
            error.add_note((self.notes / "stderr").read_text())
            raise
        code = self.notes / "code"
        return Ending(int(code.read_text()) if code.exists() else None, (self.notes / "stderr").read_text())


class Drivers:
    def __init__(self, hash_seed: int = 1) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="drivers-")
        self._started: list[Driver] = []
        self._parent = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.chaos_drivers"],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"PYTHONHASHSEED": str(hash_seed)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill_all()
        self._parent.communicate()
        self._scratch.cleanup()

    def start(
        self, *words: object, traps: Sequence[Trap] = (), families: Mapping[str, str] | None = None
    ) -> Driver:
        """Run `evo WORDS` in a process group of its own, with `families` added to the registry."""
        assert self._parent.stdin and self._parent.stdout
        notes = tempfile.mkdtemp(dir=self._scratch.name)
        order = {
            "words": [str(word) for word in words],
            "traps": [asdict(trap) for trap in traps],
            "families": families or {},
            "environment": dict(os.environ),
            "notes": notes,
        }
        print(json.dumps(order), file=self._parent.stdin, flush=True)
        self._started.append(Driver(psutil.Process(int(self._parent.stdout.readline())), Path(notes)))
        return self._started[-1]

    def kill_all(self) -> None:
        while self._started:
            with suppress(psutil.NoSuchProcess):
                self._started.pop().process.kill()


def _fork_on_demand() -> None:
    for module in PRELOADED.split():
        import_module(module)
    for line in sys.stdin:
        with suppress(ChildProcessError):  # only now, so that a quick child's pid can still be looked up
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if not (pid := os.fork()):
            _be_driver(json.loads(line))
        print(pid, flush=True)


def _be_driver(order: dict[str, Any]) -> NoReturn:
    notes, code = Path(order["notes"]), 70
    try:
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # even if we run as a background job
        for descriptor, name in enumerate(["stdin", "stdout", "stderr"]):
            os.dup2(os.open(notes / name, os.O_RDWR | os.O_CREAT), descriptor)
        faulthandler.register(signal.SIGUSR1)
        os.environ.clear()
        os.environ.update(order["environment"])
        FAMILIES.update(order["families"])
        chaos_traps.install([Trap(**trap) for trap in order["traps"]], notes)
        program = "benchmarks.chaos_functions" if order["words"][0] in ("minimize", "tell") else "evo.cli"
        import_module(program).app(order["words"], prog_name="evo")
    except SystemExit as ending:
        code = int(ending.code or 0)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        (notes / "code").write_text(str(code))
        os._exit(code)


if __name__ == "__main__":
    _fork_on_demand()
