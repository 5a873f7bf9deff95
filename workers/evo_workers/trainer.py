"""A workload's trainer as one worker keeps it, in process or inside an actor."""

import traceback
from collections.abc import Sequence

from evo_core.bundle import Bundle
from evo_core.threads import one_blas_thread
from evo_workers.contract import Handler, TrainerError, Workload


class Trainer:
    """A workload's handler, built at first use, with its results and its errors checked."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._handler: Handler | None = None

    def build(self) -> Handler:
        if self._handler is None:
            try:
                with one_blas_thread():
                    self._handler = self._workload.build(_read_only(self._workload.data))
            except (Exception, SystemExit) as error:
                raise trainer_error("The trainer could not be built", error) from error
        return self._handler

    def run(self, operation: str, items: Sequence[str]) -> list[object]:
        handler = self.build()
        try:
            with one_blas_thread():
                results = list(handler(operation, items))
        except (Exception, SystemExit) as error:
            raise trainer_error(f"The trainer failed in {operation!r}", error) from error
        if len(results) != len(items):
            raise TrainerError(
                f"The trainer gave {len(results)} results for {len(items)} items in {operation!r}."
            )
        return results


def trainer_error(what_happened: str, cause: BaseException) -> TrainerError:
    """Holds its cause as text too, since not every exception survives the trip from an actor."""
    trace = "".join(traceback.format_exception(cause))
    error = TrainerError(f"{what_happened}: {type(cause).__name__}: {cause}\n\n{trace}")
    error.__cause__ = cause
    return error


def _read_only(data: Bundle) -> Bundle:
    """Views that refuse writes as Ray's arrays do, so that a trainer's bug shows on both backends."""
    views = {name: array.view() for name, array in data.arrays.items()}
    for view in views.values():
        view.flags.writeable = False
    return Bundle(data.meta, views)
