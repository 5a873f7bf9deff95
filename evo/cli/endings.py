"""How a command ends when it cannot finish: one message, no traceback, and the way to go on."""

import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType

from typer import Exit

from evo.cli.progress import TerminalProgress
from evo.cli.terminal import note, say
from evo.config.settings import SearchSettings
from evo.storage.store import StorageError, open_store
from evo_core.errors import DataWarning, UserError
from evo_workers import ClusterLostError, TrainerError


class Terminated(KeyboardInterrupt):
    """SIGTERM, which ends a command as Ctrl-C does."""


@contextmanager
def plain_endings(way_on: Callable[[], str] = str) -> Iterator[None]:
    """Turn whatever ends a command into a message and an exit code, and warnings into notes."""
    try:
        with _interruptible(), warnings.catch_warnings():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = lambda message, *_, **__: note(str(message))
            yield
    except UserError as error:
        say(f"Error: {error.render('command')}")
        raise Exit(2) from None
    except KeyboardInterrupt as interrupt:
        say(f"Stopped. {way_on()}".strip())
        raise Exit(143 if isinstance(interrupt, Terminated) else 130) from None
    except (ClusterLostError, StorageError, TrainerError) as error:
        say(f"Error: {error}\n{way_on()}".strip())
        raise Exit(1) from None
    except MemoryError:
        say(f"Error: This process ran out of memory.\n{way_on()}".strip())
        raise Exit(1) from None
    finally:
        sys.stdout.flush()


class _Progress(TerminalProgress):
    has_begun = False  # so there is something to resume

    def started(self, generation: int, settings: SearchSettings) -> None:
        self.has_begun = True
        super().started(generation, settings)

    def planned(self, finished: int, cells: int) -> None:
        self.has_begun = True
        super().planned(finished, cells)


@contextmanager
def watching(folder: str, flags: Mapping[str, object]) -> Iterator[TerminalProgress]:
    """Show progress and, if the work breaks off, the command that resumes it."""
    progress = _Progress()
    with plain_endings(lambda: _way_to_resume(folder, flags, progress.has_begun)), progress:
        yield progress


def _way_to_resume(folder: str, flags: Mapping[str, object], has_begun: bool) -> str:
    if not has_begun:
        if "://" in folder:
            return ""  # rather than wait for an object store that may be the very cause
        with suppress(StorageError, UserError):
            if not open_store(folder).names():
                return "Nothing was stored yet."
    options = (word for name, value in flags.items() for word in (f"--{name.replace('_', '-')}", str(value)))
    return f"To continue: {shlex.join(['evo', 'resume', folder, *options])}"


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C and SIGTERM leave the block as a KeyboardInterrupt, wherever in it they strike."""
    interrupts: list[KeyboardInterrupt] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        interrupts.append(Terminated() if number == signal.SIGTERM else KeyboardInterrupt())
        raise interrupts[-1]

    def repeat_if_dropped(unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finaliser, and would carry on."""
        if unraisable.exc_value in interrupts:
            number = signal.SIGTERM if isinstance(unraisable.exc_value, Terminated) else signal.SIGINT
            threading.Timer(0.05, signal.pthread_kill, [threading.main_thread().ident, number]).start()
        else:
            previous_hook(unraisable)

    # A shell makes its background jobs ignore Ctrl-C, and they should go on doing so.
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, interrupt) for number in numbers}
    previous_hook, sys.unraisablehook = sys.unraisablehook, repeat_if_dropped
    try:
        yield
    except Exception as error:
        if interrupts and not isinstance(error, Exit):  # an interrupted import, for one, is an ImportError
            raise interrupts[0] from error
        raise
    finally:
        sys.unraisablehook = previous_hook
        for number, handler in handlers.items():
            signal.signal(number, handler)
