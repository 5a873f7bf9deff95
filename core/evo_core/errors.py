"""Mistakes that a user can put right, and the wording of messages about them."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Literal

# Where advice is read: the command, `RunConfig`, an estimator's `settings`, or a method's keyword arguments.
Style = Literal["command", "config", "settings", "keyword"]

_FLAGS = {f"data.{name}": f"--{name}" for name in ("target", "drop", "encoding")} | {"data.source": "--data"}


@dataclass(frozen=True)
class Fix:
    """A setting that would settle an error.

    Args:
        purpose: What it does, in words that follow "To", such as "name the decimal mark".
        setting: Its dotted key, such as `data.decimal` or `data.types.age`.
        choices: The values to offer. With none, the user has to supply one.

    Example:
        >>> fix = Fix("name the decimal mark", "data.decimal", (",", "."))
        >>> fix.render("command")
        'To name the decimal mark, use --set data.decimal=, or --set data.decimal=. (either).'
        >>> Fix("skip it", "data.drop", ("age",)).render("config")
        "To skip it (data.drop), use data={'drop': 'age'}."
    """

    purpose: str
    setting: str
    choices: tuple[str | bool | int, ...] = ()

    def render(self, style: Style) -> str:
        """The advice as a sentence.

        Returns:
            The sentence, with each choice as a flag or as an argument.
        """
        purpose = self.purpose + (f" ({self.setting})" if style in ("config", "keyword") else "")
        if len(self.choices) > 3:
            return f"To {purpose}, use {self._spell(..., style)} with one of {listed(self.choices, 40)}."
        ways = " or ".join(self._spell(choice, style) for choice in self.choices or [...])
        return f"To {purpose}, use {ways}{' (either)' if ways.endswith('=.') else ''}."

    def _spell(self, value: object, style: Style) -> str:
        if style == "command":
            text = "VALUE" if value is ... else str(value).lower() if isinstance(value, bool) else str(value)
            if (self.setting, value) == ("data.task", "completion"):
                return "--no-target"
            if self.setting in _FLAGS:
                return f"{_FLAGS[self.setting]} {shlex.quote(text)}"
            return f"--set {shlex.quote(f'{self.setting}={text}')}"
        text = "..." if value is ... else repr(value)
        if style == "settings":
            return f"settings={{{self.setting!r}: {text}}}"
        keys = self.setting.split(".", 2)
        argument, *keys = keys[1:] if style == "keyword" and len(keys) > 1 else keys
        for key in reversed(keys):
            text = f"{{{key!r}: {text}}}"
        return f"{argument}={text}"


class UserError(ValueError):
    """Bad input or settings. `str(error)` gives the cause, then each fix as an argument of `RunConfig`.

    Args:
        cause: What is wrong, in words that suit the command, Python and the page alike.
        *fixes: The settings that would put it right.
    """

    def __init__(self, cause: object = "", *fixes: Fix) -> None:
        self.cause: str = cause.cause if isinstance(cause, UserError) else str(cause)
        self.fixes: tuple[Fix, ...] = (*(cause.fixes if isinstance(cause, UserError) else ()), *fixes)
        super().__init__(self.render("config"))

    def render(self, style: Style) -> str:
        """The cause and the fixes as one message.

        Args:
            style: Where it will be read: "command", "config", "settings" or "keyword".

        Returns:
            The message, with each fix as a flag or as an argument.
        """
        return " ".join([self.cause, *(fix.render(style) for fix in self.fixes)])


class DataWarning(UserWarning):
    """Something in a table was handled in a way that the user should know of."""


@contextmanager
def advice_as(style: Style) -> Iterator[None]:
    """Word the fixes of a `UserError` that leaves the block, or the decorated function, for its caller."""
    try:
        yield
    except UserError as error:
        error.args = (error.render(style),)
        raise


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the near matches of a misspelt name, or else the first few choices."""
    choices = list(known)
    by_folded = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(name.casefold(), by_folded, n=3):
        return f"Did you mean {' or '.join(repr(by_folded[match]) for match in near)}?"
    more = ", ..." if len(choices) > 12 else "."
    return f"Choose from {', '.join(map(repr, choices[:12]))}{more}"


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: object, digits: int = 4) -> str:
    """So many digits, but all of those before the point. Anything but a number stays as it is."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(float(value)) < 1e15 else f"{value:,.{digits}g}"
    return f"{value:,}" if isinstance(value, Integral) and not isinstance(value, bool) else str(value)


def quoted(value: object) -> str:
    """A user's value in quotes, cut to 60 characters."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object], limit: int = 5) -> str:
    """Values in quotes, as in `'a', 'b' and 3 more`."""
    items = list(values)
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(quoted, items[:limit])) + more
