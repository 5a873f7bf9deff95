"""Printing users' text as text: never as markup, and never as a terminal's control codes."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from itertools import accumulate

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def printable(text: str) -> str:
    """Text with escapes for control codes, and for whatever the console's encoding lacks."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(message: str) -> None:
    """Print progress or an error, on stderr."""
    print(printable(message), file=sys.stderr, flush=True)


def note(text: str) -> None:
    """Print a note on the data, with each setting that it offers as a flag."""

    def flag(setting: re.Match[str]) -> str:
        return f"{'use ' * bool(setting[1])}--set {shlex.quote(f'{setting[2]}={setting[3]}')}"

    say("Note: " + re.sub(r"(set )?`((?:data|split|model)\.[^`]+): (\w+)`", flag, text))


def show(line: str = "") -> None:
    """Print a result, on stdout."""
    print(printable(line), flush=True)


def some(items: Sequence[str], width: int) -> str:
    """Return the first of a list, as many as fit a width, and a count of the rest."""
    items = [item if len(item) <= width else f"{item[: width - 3]}..." for item in items]
    count = max(1, sum(end <= width + 2 for end in accumulate(len(item) + 2 for item in items)))
    return ", ".join(items[:count]) + (f" and {len(items) - count:,} more" if len(items) > count else "")


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, stderr: bool = False) -> None:
    """Print a table."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(Text(printable(title)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    Console(stderr=stderr, width=None if is_terminal else 200).print(table)
