"""The supervisor's decisions, against a Jobs API that does as the test says."""

import shutil

import pytest

from evo.service.folders import Folders
from evo.service.supervisor import MOST_CRASHES, JobSupervisor
from evo.storage.store import open_store
from evo_workers.ray.jobs import Job, JobsUnavailableError
from tests.evo.service.helpers import tiny


class ScriptedJobs:
    def __init__(self):
        self.known, self.submitted, self.is_down = {}, [], False

    def check(self):
        if self.is_down:
            raise JobsUnavailableError("The cluster is down.")

    def submit(self, name, module, arguments):
        self.submitted.append(name)
        self.known[name] = Job("RUNNING")

    def find(self, name):
        self.check()
        return self.known.get(name)

    def stop(self, name):
        self.known[name] = Job("STOPPED")

    def end(self, *how):
        self.known[self.submitted[-1]] = Job(*how)


@pytest.fixture
def jobs():
    return ScriptedJobs()


@pytest.fixture
def run_id(api):
    return api.post("/api/runs", json={"config": tiny()}).json()["id"]


@pytest.fixture
def patrol(api, runs, jobs, run_id):
    """Each time with a new supervisor, as after a restart. Gives the run's state."""

    def patrol():
        JobSupervisor(Folders(runs), jobs).patrol()
        return api.get(f"/api/runs/{run_id}").json()["state"]

    patrol()
    return patrol


def test_a_run_gets_one_job_and_ends_with_it(patrol, jobs, runs, run_id):
    assert patrol() == "waiting"
    with open_store(runs / run_id).locked():
        assert patrol() == "running"
    jobs.end("SUCCEEDED")
    assert patrol() == "finished"
    assert len(jobs.submitted) == 1


def test_any_number_of_lost_clusters_fail_no_run(patrol, jobs):
    for _ in range(2 * MOST_CRASHES):
        jobs.known.clear()
        assert patrol() == "waiting"
    assert len(jobs.submitted) == 2 * MOST_CRASHES + 1


def test_a_driver_that_still_lives_gets_no_rival(patrol, jobs, runs, run_id):
    jobs.known.clear()
    with open_store(runs / run_id).locked():
        patrol()
    assert len(jobs.submitted) == 1


def test_a_run_that_finished_unseen_is_not_started_again(patrol, jobs, runs, run_id, finished):
    shutil.copytree(finished, runs / run_id, dirs_exist_ok=True)
    jobs.known.clear()
    assert (patrol(), len(jobs.submitted)) == ("finished", 1)


def test_a_driver_that_keeps_dying_is_given_up_until_it_is_resumed(patrol, jobs, api, run_id):
    for _ in range(2 * MOST_CRASHES):
        jobs.end("FAILED", -9)
        state = patrol()
    assert (state, len(jobs.submitted)) == ("failed", MOST_CRASHES)
    api.post(f"/api/runs/{run_id}/resume")
    assert (patrol(), len(jobs.submitted)) == ("waiting", MOST_CRASHES + 1)


def test_progress_forgives_earlier_deaths(patrol, jobs, runs, run_id, finished):
    for _ in range(MOST_CRASHES - 1):
        jobs.end("FAILED", -9)
        patrol()
    shutil.copytree(finished, runs / run_id, dirs_exist_ok=True, ignore=shutil.ignore_patterns("result.json"))
    jobs.end("FAILED", -9)
    assert patrol() == "waiting"


def test_a_final_error_is_reported_and_not_tried_again(patrol, jobs, api, runs, run_id):
    (runs / run_id / ".service/log.txt").write_text("Started.\nError: No model came of it.\n")
    jobs.end("FAILED", 2)
    assert (patrol(), patrol(), len(jobs.submitted)) == ("failed", "failed", 1)
    assert api.get(f"/api/runs/{run_id}").json()["message"] == "No model came of it."


@pytest.mark.parametrize("is_down", [False, True])
def test_a_stopped_run_stays_stopped(patrol, jobs, api, run_id, is_down):
    jobs.is_down = is_down
    assert api.post(f"/api/runs/{run_id}/stop").json()["state"] == "stopping"
    patrol()
    assert patrol() == "stopped"
    jobs.is_down = False
    jobs.known.clear()
    assert (patrol(), len(jobs.submitted)) == ("stopped", 1)


def test_a_run_tells_what_it_waits_for(patrol, jobs, api, run_id):
    jobs.is_down = True
    assert patrol() == "waiting"
    assert api.get(f"/api/runs/{run_id}").json()["message"] == "The cluster is down."
