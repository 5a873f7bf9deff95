"""What the benchmarks share."""

import argparse
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

from evo.sweep.summary import Section, to_markdown
from evo_core.threads import ONE_THREAD_ENVIRONMENT

A, R = TypeVar("A"), TypeVar("R")


def parser(description: str | None, data: str | None = None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    if data:
        made.add_argument("--data", type=Path, required=True, metavar="FOLDER", help=data)
    return made


def find(folder: Path, name: str) -> str:
    """The file of this name in the folder or one level below."""
    for path in (folder / name, *sorted(folder.glob(f"*/{name}"))):
        if path.is_file():
            return str(path.absolute())
    raise SystemExit(f"There is no {name} in {folder}. docs/benchmarks.md lists the files.")


def in_processes(work: Callable[[A], R], jobs: Iterable[A], processes: int) -> Iterator[R]:
    """Each process has one thread, so that its CPU time is comparable."""
    os.environ.update(ONE_THREAD_ENVIRONMENT)
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        yield from pool.map(work, jobs)


def publish(sections: list[Section]) -> None:
    print(to_markdown(sections))
    print(f"On {os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}.")
