"""What a cell has cost. It depends on the machine, so it is kept among the cell's events."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from pydantic import Field

from evo.running.folder import MODEL, TEST, RunFolder
from evo.search.driver import Steps
from evo_core.families.estimator.family import EstimatorModel
from evo_core.families.interface import Model
from evo_core.tabular.dataset import texts_of_test
from evo_core.tabular.model import TableModel
from evo_core.types import Record

T = TypeVar("T")
TIMED_ROWS = 1000  # in one batch, so that large and small test sets compare


class Cost(Record):
    """What a finished cell took. None was not measured."""

    cpu_seconds: float | None = Field(None, description="Of the workers and the driver, from file to model.")
    predict_seconds_per_row: float | None = Field(None, description="CPU time, in a batch of parsed rows.")
    model_bytes: int | None = Field(None, description="The size of the model on disk.")


class Meter:
    """Counts the CPU time of one search among many that share the driver and the workers."""

    def __init__(self) -> None:
        self.cpu_seconds = 0.0

    def run(self, steps: Steps[T]) -> Steps[T]:
        """Return what the `steps` do, having added their replies' time and the driver's time within them."""
        answer: Any = None
        try:
            while True:
                start = time.process_time()
                try:
                    requests = steps.send(answer)
                finally:
                    self.cpu_seconds += time.process_time() - start
                answer = yield requests
                self.cpu_seconds += answer.reply.cpu_seconds
        except StopIteration as end:
            outcome: T = end.value
            return outcome
        finally:
            steps.close()


def model_costs(model: Model, folder: RunFolder) -> dict[str, float | None]:
    """Return the size of a run's final model and, if it is one of a table, its time for a row."""
    size = model.fitted_size() if isinstance(model, EstimatorModel) else len(folder.store.read(MODEL) or b"")
    seconds = None
    if isinstance(model, TableModel) and model.schema.targets and (manifest := folder.manifest()):
        test = folder.data(TEST, manifest)
        if count := len(test.arrays["values"]):
            chosen = np.arange(TIMED_ROWS) % count
            rows = test.arrays["values"][chosen, : len(model.schema.features)].astype(float)
            texts, start = texts_of_test(test).only(chosen), time.process_time()
            model.predict_values(rows, texts)
            seconds = float(f"{(time.process_time() - start) / TIMED_ROWS:.3g}")
    return {"predict_seconds_per_row": seconds, "model_bytes": size}


def cost_of(events: Iterable[Mapping[str, Any]]) -> Cost:
    """Return a cell's cost over all calls. Of a call that was killed, the whole generations count."""
    earlier, this_call, known = 0.0, 0.0, dict[str, Any]()
    for event in events:
        if event["kind"] == "started":
            earlier, this_call, known["cpu_seconds"] = earlier + this_call, 0.0, None
        elif event["kind"] == "generation":
            this_call += event.get("cpu_seconds", 0.0)
        elif event["kind"] == "cost":
            this_call = event["cpu_seconds"]
            known |= {**event, "cpu_seconds": round(earlier + this_call, 3)}
    return Cost(**{name: known.get(name) for name in Cost.model_fields})
