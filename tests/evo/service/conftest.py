import re
import shutil

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

import evo
from evo.service.app import create_app
from tests.evo.service import browsers
from tests.evo.service.helpers import BEARER, PATIENCE, TOKEN, Service, awkward_table, clinic, tiny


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
def _clinic_once(tmp_path_factory):
    """A model of the default preset, which can be put to every use."""
    folder = tmp_path_factory.mktemp("clinic")
    clinic().to_csv(folder / "clinic.csv", index=False)
    data = {"source": str(folder / "clinic.csv"), "target": "ill", "drop": "patient"}
    settings = {"model": {"threshold": {"recall": 0.9}, "metric": "auc"}, "search": {"effort": 0.03}}
    evo.run(evo.RunConfig(data=data, **settings, execution={"backend": "local"}), folder / "run")
    return folder / "run"


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    """With a private Ray. Its folder's name would trip a shell."""
    service = Service(tmp_path_factory.mktemp("live") / "the team's $HOME; runs")
    yield service
    service.end()
    assert service.process.returncode == 0


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield browsers.chromium(playwright)


@pytest.fixture
def page(browser, service):
    """Whatever the test does with it must cause no script error, no dialog and no outside request."""
    context, trouble, asked = browser.new_context(), [], []
    context.set_default_timeout(PATIENCE * 1000)
    context.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    context.on("weberror", lambda error: trouble.append(str(error.error)))
    context.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    context.on("request", lambda request: asked.append(request.url))
    page = context.new_page()
    page.goto(f"{service.url}/?token={TOKEN}#new")
    expect(page.locator("#new")).to_be_visible()
    yield page
    context.close()
    assert [each for each in trouble if not re.search(r"status of 4\d\d", each)] == []  # refusals are shown
    assert [url for url in asked if not url.startswith(("data:", "blob:", f"{service.url}/"))] == []


@pytest.fixture
def plain(_finished_once, service):
    """The id of a run that `evo run` left among the service's."""
    folder = shutil.copytree(_finished_once, service.runs / "plain")
    yield "plain"
    shutil.rmtree(folder, ignore_errors=True)
