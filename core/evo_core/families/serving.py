"""A family on a worker: it turns the driver's requests, which are text, into calls of the family's code.

An operation is `fit`, or `score` or `validate` with a budget. An item is a genome as JSON, followed by its
part in `validate`, or a job of the final fit.
"""

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from evo_core.bundle import Bundle
from evo_core.families.interface import Family
from evo_core.space.interface import with_defaults

LONGEST_CAUSE = 300  # characters


@dataclass(frozen=True)
class Caught:
    """Stands in for the result of an item that raised one of the exceptions in `search.catch`."""

    cause: str


def takes_budget(function: Callable[..., object]) -> bool:
    """Return whether a function has a parameter `budget`."""
    try:
        return "budget" in inspect.signature(function).parameters
    except ValueError:  # some compiled functions have no signature
        return False


class Handler:
    """Answers the driver's requests."""

    def __init__(self, family: Family, catch: Collection[str], search: Bundle) -> None:
        self._space, self._catch = with_defaults(family.space(search)), set(catch)
        self._folds = family.cross_validation(search)
        self._trainer: Any = family.trainer(search) if self._folds is None else None

    def __call__(self, operation: str, items: Sequence[str]) -> Sequence[object]:
        if self._catch and len(items) > 1:  # an exception must be traced to its item
            return [result for item in items for result in self(operation, [item])]
        try:
            return self._run(operation, items)
        except Exception as error:
            kinds = type(error).__mro__
            if self._catch.isdisjoint(name for kind in kinds for name in (kind.__name__, full_name(kind))):
                raise
            # An object's address would differ from run to run.
            message = re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(str(error).split()))
            return [Caught(f"{type(error).__name__}: {message}".removesuffix(": ")[:LONGEST_CAUSE])]

    def _run(self, operation: str, items: Sequence[str]) -> Sequence[object]:
        name, _, share = operation.partition(" ")
        load, budget = self._space.load, float(share or 1)
        if self._folds is not None:
            if name == "fit":
                return [self._folds.fit(job) for job in items]
            parts = (item.rpartition(" part ") for item in items)
            return [self._folds.validate(load(text), budget, int(part)) for text, _, part in parts]
        method = getattr(self._trainer, name)
        options = {"budget": budget} if name == "score" and takes_budget(method) else {}
        results = method([load(item) for item in items], **options)
        if not hasattr(results, "__iter__"):
            raise TypeError(
                f"`{name}` must return a list with a result for each genome, not {results!r:.80}."
            )
        return list(results)


def full_name(kind: type) -> str:
    """Return a class's name as `search.catch` holds it."""
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
