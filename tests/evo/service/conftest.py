import shutil

import pytest
from fastapi.testclient import TestClient

import evo
from evo.service.app import create_app
from tests.evo.service.helpers import BEARER, TOKEN, Service, awkward_table, tiny


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def api(runs):
    """The routes alone, with no Ray and no supervisor."""
    return TestClient(create_app(runs, TOKEN), headers=BEARER)


@pytest.fixture(scope="package")
def _finished_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    (folder / "table.csv").write_bytes(awkward_table())
    config = tiny(str(folder / "table.csv"), data={"target": "label"}, execution={"backend": "local"})
    evo.run(evo.RunConfig(**config), folder / "run")
    return folder / "run"


@pytest.fixture
def finished(_finished_once, runs):
    """A run that `evo run` left among the service's."""
    return shutil.copytree(_finished_once, runs / "plain")


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    """With a private Ray. Its folder's name would trip a shell."""
    service = Service(tmp_path_factory.mktemp("live") / "the team's $HOME; runs")
    yield service
    service.end()
    assert service.process.returncode == 0
