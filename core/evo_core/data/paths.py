"""Paths as users type them."""

import os
from pathlib import Path


def user_path(typed: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Unlike `Path.expanduser`, it leaves a name such as `~$book.xlsx` alone."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111
