"""How a search tells of its progress: to one observer, and through it to the user's callbacks."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from evo.config.settings import RunConfig, SearchSettings
from evo.search.result import HistoryRow, RunResult
from evo.search.trials import Trial
from evo_core.errors import UserError
from evo_core.model import Model


class Callback:
    """Sees a search as it goes, on the driver. Override any of the methods.

    A generation's trials are shown in order once it is complete and stored, so each is shown once, also
    across resumes. Where a callback is expected, a plain function serves as `on_trial`.

    Example:
        >>> class GoodEnough(Callback):
        ...     def on_generation(self, row):
        ...         return row.best < 0.01
    """

    def on_start(self, config: RunConfig) -> None:
        """Hear that the search begins or resumes.

        Args:
            config: The run's settings.
        """

    def on_trial(self, trial: Trial) -> bool | None:
        """Hear of a new trial.

        Args:
            trial: The trial.

        Returns:
            True to stop the search after this generation.
        """
        return None

    def on_generation(self, row: HistoryRow) -> bool | None:
        """Hear of a generation, after its trials.

        Args:
            row: Its row of the history.

        Returns:
            True to stop the search here.
        """
        return None

    def on_end(self, result: RunResult | None) -> None:
        """Hear that the run has ended.

        Args:
            result: Its result, or None if it broke off.
        """

    def _follow(self, search: str | None) -> None:
        """Hear, before `on_start`, what tells a stored search from all others."""


Callbacks = Iterable[Callback | Callable[[Trial], object]]


class _OnTrial(Callback):
    def __init__(self, function: Callable[[Trial], Any]) -> None:
        if not callable(function) or isinstance(function, type):
            raise UserError(f"A callback is a function or an instance of evo.Callback, not {function!r}.")
        self.on_trial = function  # type: ignore[method-assign, assignment]


class Observer:
    """Logs a search's progress. The command has a subclass that shows it."""

    logger = logging.getLogger("evo")
    callbacks: Sequence[Callback] = ()
    _begun: Sequence[Callback] = ()

    def __init__(self, logger: logging.Logger | None = None, callbacks: Callbacks = ()) -> None:
        self.logger = logger or self.logger
        given = callbacks if isinstance(callbacks, Iterable) else [callbacks]
        self.callbacks = [each if isinstance(each, Callback) else _OnTrial(each) for each in given]

    def begin(self, config: RunConfig, identity: str | None) -> None:
        """Tell the callbacks that a search begins or resumes."""
        for callback in self.callbacks:
            callback._follow(identity)
            callback.on_start(config)
            self._begun = [*self._begun, callback]

    def end(self, result: RunResult | None) -> None:
        """Tell the callbacks that have begun, once."""
        begun, self._begun = self._begun, ()
        for callback in begun:
            callback.on_end(result)

    @contextmanager
    def until_the_end(self) -> Iterator[None]:
        """Tell the callbacks if the block breaks off. `sys.exception()` is then its cause."""
        try:
            yield
        except BaseException:
            self.end(None)
            raise

    def call_back(self, trials: Iterable[Trial], row: HistoryRow) -> bool:
        """Show a generation to the callbacks, and return whether one of them asks to stop."""
        wishes = [callback.on_trial(trial) for trial in trials for callback in self.callbacks]
        wishes += [callback.on_generation(row) for callback in self.callbacks]
        return any(isinstance(wish, bool | np.bool_) and wish for wish in wishes)

    def inferred(self, columns: Sequence[tuple[str, str]], notes: Sequence[str]) -> None:
        """Hear how each of the `columns` was read, and the `notes` on the data."""
        for note in notes:
            self.logger.info(note)

    def started(self, generation: int, settings: SearchSettings) -> None:
        """Hear that a search with these `settings` goes on after `generation`."""
        self.logger.info("Searching from generation %d.", generation)

    def advanced(self, row: HistoryRow) -> None:
        """Hear that the generation of this `row` is complete and stored."""
        self.logger.info("Generation %d: best fitness %.5g.", row.generation, row.best)

    def fitted(self, model: Model) -> None:
        """The final model has been stored."""

    def planned(self, finished: int, cells: int) -> None:
        """Hear that a sweep begins, with so many of its `cells` already `finished`."""
        self.logger.info("Of the sweep's %d cells, %d are finished.", cells, finished)

    def cell_ended(self, name: str) -> None:
        """Hear that the sweep's cell of this `name` has finished or failed."""
        self.logger.info("Cell %s has ended.", name)

    def inform(self, message: str) -> None:
        """Pass a `message` on to the user."""
        self.logger.info(message)

    def warn(self, message: str) -> None:
        """Pass a `message` on to the user as a warning."""
        self.logger.warning(message)
