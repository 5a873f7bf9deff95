"""Logging to MLflow's own default store, with no more than the extra installs."""

import math

import pytest
from pydantic import BaseModel, Field

import evo


class Point(BaseModel):
    x: float = Field(ge=-1, le=1)
    X: float = Field(ge=-1, le=1)


def bowl(point):
    return point.x**2 if point.x > -0.5 else math.nan


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.chdir(folder := tmp_path_factory.mktemp("mlflow"))
        import mlflow

        yield mlflow.MlflowClient(f"sqlite:///{folder}/mlflow.db")


@pytest.fixture
def search(client, tmp_path, request):
    """Searches, and gives the parent runs and the child runs."""

    def search(generations, *callbacks, out=tmp_path / "run"):
        callbacks = [evo.MLflowCallback(request.node.name, client.tracking_uri), *callbacks]
        options = {"population": 3, "method": "random", "callbacks": callbacks}
        return evo.minimize(bowl, Point, generations=generations, out=out, **options)

    def runs():
        found = client.search_runs(client.get_experiment_by_name(request.node.name).experiment_id)
        children = [run for run in found if "mlflow.parentRunId" in run.data.tags]
        return [run for run in found if run not in children], children

    return search, runs


def test_a_search_is_one_run_through_a_crash_a_stop_and_a_move(client, search, tmp_path):
    search, runs = search
    for error, status in ((ZeroDivisionError, "FAILED"), (KeyboardInterrupt, "KILLED")):

        class Breaking(evo.Callback):
            def on_generation(self, row, error=error):
                raise error

        with pytest.raises(error):
            search(3, Breaking())
        assert [run.info.status for run in runs()[0]] == [status]

    result = search(3, out=(tmp_path / "run").rename(tmp_path / "moved"))
    [parent], children = runs()
    assert (parent.info.status, parent.data.metrics["best"]) == ("FINISHED", result.best.fitness)
    assert [each.step for each in client.get_metric_history(parent.info.run_id, "evaluations")] == [1, 2, 3]
    logged = {
        (float(c.data.params["x"]), float(c.data.params["X 2"])): c.data.metrics.get("fitness")
        for c in children
    }
    trials = result.trials.itertuples()
    assert logged == {(t.x, t.X): t.fitness if t.fitness < math.inf else None for t in trials}
    assert {child.data.tags["mlflow.parentRunId"] for child in children} == {parent.info.run_id}

    search(1)  # another, where the first one was
    assert len(runs()[0]) == 2


def test_a_server_error_costs_one_entry_and_not_the_search(client, search, monkeypatch, caplog):
    search, runs = search
    create, calls = type(client).create_run, iter(range(99))

    def failing(*arguments, **options):
        if next(calls) in (0, 3):  # the parent, which is tried again, and the second trial
            raise ConnectionError("503")
        return create(*arguments, **options)

    monkeypatch.setattr(type(client), "create_run", failing)
    monkeypatch.setattr("evo.running.tracking.PAUSE", 1e9)  # all that follows waits for the end
    result = search(2)
    assert result.generations == 2 and "did not reach MLflow: 503" in caplog.text
    [parent], children = runs()
    assert (parent.info.status, len(children)) == ("FINISHED", len(result.trials) - 1)


def test_a_deleted_experiment_is_refused_before_any_work(client):
    client.delete_experiment(client.create_experiment("gone"))
    with pytest.raises(evo.UserError, match="is deleted"):
        evo.MLflowCallback("gone", client.tracking_uri)


def test_names_that_mlflow_would_refuse_or_confuse_are_told_apart(client):
    from mlflow.entities import Param

    from evo.running.tracking import _names

    names = _names(["data.types.a/b", "data.types.a%b", "..", ".", "", "n" * 300, "n" * 301])
    run = client.create_run("0").info.run_id
    client.log_batch(run, params=[Param(name, str(at)) for at, name in enumerate(names)])
    assert len(client.get_run(run).data.params) == 7
