"""Logging a search to MLflow."""

import logging
import math
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from evo.config.settings import RunConfig, decisive_settings
from evo.running.observer import Callback
from evo.search.result import HistoryRow, RunResult
from evo.search.trials import Trial
from evo_core.errors import UserError

SEARCH_TAG = "evo.search"
MOST_WAITING = 10_000  # entries that wait for a server to come back
PAUSE = 10  # after a failure, as a multiple of the time that it took
LONGEST_NAME, LONGEST_VALUE = 240, 500


class MLflowCallback(Callback):
    """Logs a search to MLflow: one run, with a child run for each trial. It takes the extra `mlflow`.

    A resumed search goes on in the same run. That ends as FINISHED, as KILLED after Ctrl-C, or as FAILED.
    Once the search has begun, an error of MLflow costs the entry that met it and a warning, and no more.

    Args:
        experiment: The experiment's name. It is created if need be.
        tracking_uri: The store, such as `sqlite:///mlflow.db`; by default MLflow's own choice.
    """

    def __init__(self, experiment: str = "evo", tracking_uri: str | None = None) -> None:
        try:
            import mlflow
        except ImportError:
            raise UserError("Logging to MLflow takes the extra: pip install 'causal-evo[mlflow]'.") from None
        self._entities: Any = mlflow.entities
        try:
            self._client = mlflow.MlflowClient(tracking_uri)
            self._experiment = _experiment_id(self._client, experiment)
        except mlflow.MlflowException as error:
            raise UserError(f"Cannot log to MLflow: {error}") from None
        self._waiting = deque[Callable[[], object]](maxlen=MOST_WAITING)
        self._paused_until = 0.0
        self._search: str | None = None
        self._settings: Mapping[str, object] = {}
        self._run = ""

    def on_start(self, config: RunConfig) -> None:
        self._run, self._settings = "", decisive_settings(config)
        self._waiting.clear()
        self._send(self._parent)

    def on_trial(self, trial: Trial) -> None:
        self._send(partial(self._log_trial, trial))

    def on_generation(self, row: HistoryRow) -> None:
        self._send(lambda: self._log(self._parent(), row.model_dump(exclude={"generation"}), row.generation))

    def on_end(self, result: RunResult | None) -> None:
        is_stopped = isinstance(sys.exception(), KeyboardInterrupt | SystemExit)
        status = "FINISHED" if result else "KILLED" if is_stopped else "FAILED"
        if result:
            scores = {f"test_{name}": value for name, value in result.test.items()}
            self._send(lambda: self._log(self._parent(), scores, result.generations), now=True)
        # With the model stored, nothing is lost by waiting for two last tries.
        self._send(lambda: self._client.set_terminated(self._parent(), status), now=result is not None)

    def _follow(self, search: str | None) -> None:
        self._search = search

    def _send(self, entry: Callable[[], object], *, now: bool = False) -> None:
        """MLflow's client retries for minutes, so a server that is down is not asked for every trial."""
        self._waiting.append(entry)
        if now:
            self._paused_until = 0.0
        while self._waiting and (began := time.monotonic()) >= self._paused_until:
            try:
                self._waiting.popleft()()
            except Exception as error:  # each of MLflow's stores has errors of its own
                self._paused_until = began + (1 + PAUSE) * (time.monotonic() - began)
                logging.getLogger("evo").warning("An entry did not reach MLflow: %s", error)

    def _parent(self) -> str:
        if self._run:
            return self._run
        query = f"tags.`{SEARCH_TAG}` = '{self._search}'"
        if earlier := self._search and self._client.search_runs([self._experiment], query, max_results=1):
            self._run = earlier[0].info.run_id
            self._client.update_run(self._run, "RUNNING")
        else:
            tags = {SEARCH_TAG: self._search} if self._search else {}
            self._run = self._client.create_run(self._experiment, tags=tags).info.run_id
            self._log(self._run, {}, params=self._settings)  # once: MLflow refuses to change a parameter
        return str(self._run)

    def _log_trial(self, trial: Trial) -> None:
        tags = {"mlflow.parentRunId": self._parent()}
        tags |= {"failure": trial.failure[:LONGEST_VALUE]} if trial.failure else {}
        run = self._client.create_run(
            self._experiment, tags=tags, run_name=f"trial {trial.number}"
        ).info.run_id
        metrics = {"fitness": trial.fitness, "budget": trial.budget, "generation": trial.generation}
        metrics |= {f"score_{at}": score for at, score in enumerate(trial.scores)}
        self._log(run, metrics, params=trial.genes)
        self._client.set_terminated(run, "FAILED" if trial.failure else "FINISHED")

    def _log(
        self, run: str, metrics: Mapping[str, float], step: int = 0, params: Mapping[str, object] = {}
    ) -> None:
        now, metric, param = int(time.time() * 1000), self._entities.Metric, self._entities.Param
        numbers = zip(_names(metrics), metrics.values(), strict=True)
        texts = zip(_names(params), params.values(), strict=True)
        self._client.log_batch(
            run,
            [metric(name, value, now, step) for name, value in numbers if math.isfinite(value)],
            [param(name, str(value)[:LONGEST_VALUE]) for name, value in texts],
        )


def _experiment_id(client: Any, name: str) -> str:
    if (known := client.get_experiment_by_name(name)) is None:
        try:
            return str(client.create_experiment(name))
        except Exception:
            if (known := client.get_experiment_by_name(name)) is None:  # else another search was quicker
                raise
    if known.lifecycle_stage == "deleted":
        raise UserError(f"MLflow's experiment {name!r} is deleted. Restore it, or choose another name.")
    return str(known.experiment_id)


def _names(keys: Iterable[str]) -> list[str]:
    """Names that MLflow takes, and that differ even in a store that ignores case."""
    names: dict[str, str] = {}
    for key in keys:
        name = stem = re.sub(r"[^\w.\- ]|^\.", "_", key)[:LONGEST_NAME] or "_"
        number = 1
        while name.casefold() in names:
            name = f"{stem} {(number := number + 1)}"
        names[name.casefold()] = name
    return list(names.values())
