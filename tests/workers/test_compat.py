"""What we need of Ray's internals is there, and a Ray that lacks it still works."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from evo_core.errors import UserError
from evo_workers import open_evaluator
from evo_workers.ray import compat
from evo_workers.ray.jobs import open_jobs
from tests.workers.toys import ask, undisturbed, workload


def test_this_ray_has_all_that_we_use():
    assert compat.missing() == []


def test_a_search_works_without_any_of_it(shared_ray, monkeypatch):
    compat.init({}, address=shared_ray)  # takes up this Ray's token, as a new process would
    compat.ray.shutdown()
    with monkeypatch.context() as patch:
        patch.setattr(compat, "_find", lambda name: None)
        with open_evaluator("ray", workers=1) as pool:
            assert ask(pool, workload()).results == undisturbed()
        assert compat.usable_cpus() >= 1


@pytest.fixture
def dashboard():
    """Answers as Ray's does: with a `token` it wants that one, and without, it refuses any."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.headers["Authorization"])
            self.send_response(200 if server.seen[-1] == (server.token and f"Bearer {server.token}") else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"status": "RUNNING"}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.token, server.url = [], None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_no_token_is_sent_when_authentication_is_off(dashboard, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    with open_jobs(dashboard.url):
        assert set(dashboard.seen) == {None}
    dashboard.token = "secret"
    with pytest.raises(UserError, match="RAY_AUTH_MODE=token"), open_jobs(dashboard.url):
        pass


def test_a_stale_token_does_not_lock_us_out_of_a_cluster_without_one(dashboard):
    with open_jobs(dashboard.url) as jobs:
        assert jobs.find("any").is_alive
