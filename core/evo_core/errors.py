"""Mistakes that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input or settings. The message names the cause and, where there is one, the fix."""


class DataWarning(UserWarning):
    """Something in a table was handled in a way that the user should know of."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the near matches of a misspelt name, or else the first few choices."""
    choices = list(known)
    by_folded = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(name.casefold(), by_folded, n=3):
        return f"Did you mean {' or '.join(repr(by_folded[match]) for match in near)}?"
    more = ", ..." if len(choices) > 12 else "."
    return f"Choose from {', '.join(map(repr, choices[:12]))}{more}"
