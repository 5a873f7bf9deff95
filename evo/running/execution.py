"""From a run's config to its search and its workers."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from evo.config.settings import ExecutionSettings, RunConfig
from evo.search.loop import Loop
from evo.search.shelf import Shelf
from evo_core.bundle import Bundle
from evo_core.families.interface import Family
from evo_core.families.registry import find_family
from evo_workers import Evaluator, PoolEvent, open_evaluator


def loop_for(
    config: RunConfig,
    data: Bundle,
    family: Family | None = None,
    initial: Sequence[str] = (),
    shelf: Shelf | None = None,
) -> Loop:
    """Return the search that a config describes."""
    return Loop(family or find_family(config.family), data, config.search, config.seed, initial, shelf)


def evaluator_for(
    execution: ExecutionSettings, on_event: Callable[[PoolEvent], None]
) -> AbstractContextManager[Evaluator]:
    """Return an evaluator that is yet to be opened."""
    options = {
        name: getattr(execution, name) for name in ("workers", "address", "genome_timeout", "resources")
    }
    return open_evaluator(execution.backend, on_event=on_event, **options)
