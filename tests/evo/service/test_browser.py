"""The page in headless Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo_core.data.output import to_csv
from tests.evo.service.helpers import MARKUP, PATIENCE, TOKEN, arrays, awkward_table, experiments

pytestmark = pytest.mark.slow

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no Chromium on PATH.")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, service):
    """Whatever the test does with it must cause no error, no dialog and no outside request."""
    context, trouble, asked = browser.new_context(), [], []
    context.set_default_timeout(PATIENCE * 1000)
    context.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    context.on("weberror", lambda error: trouble.append(str(error.error)))
    context.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    context.on("request", lambda request: asked.append(request.url))
    page = context.new_page()
    page.goto(f"{service.url}/?token={TOKEN}")
    yield page
    context.close()
    assert trouble == []
    assert [url for url in asked if not url.removeprefix("blob:").startswith(f"{service.url}/")] == []


def download(page, label, path):
    with page.expect_download() as arriving:
        page.get_by_role("link", name=label).click()
    arriving.value.save_as(path)


def test_from_upload_to_predictions(page, service, tmp_path):
    assert TOKEN not in page.url
    (table := tmp_path / "table.csv").write_bytes(awkward_table())
    page.set_input_files("#table", table)
    page.get_by_label("Column to predict").select_option(label="label")
    expect(page.locator("#columns .target")).to_contain_text("2 classes")
    expect(page.locator("#columns")).to_contain_text(MARKUP)
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_label("Preset").select_option("paper")
    page.get_by_label("Population").fill("6")
    page.get_by_label("Generations").fill("10000")
    page.get_by_role("button", name="Start").click()

    expect(page.locator("#title")).to_have_text(MARKUP)
    expect(page.locator("#chart svg")).to_be_visible()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#state")).to_have_text("stopped")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#state")).to_have_text(re.compile("waiting|running"))
    run_id = page.url.partition("#run=")[2]
    generations = service.stop(run_id)["progress"]["generation"] + 1  # cut it short
    service.api.post(f"/runs/{run_id}/resume", json={"generations": generations})
    expect(page.locator("#state")).to_have_text("finished")
    expect(page.locator("#figures")).to_contain_text("test error")
    page.get_by_text("Log", exact=True).click()
    expect(page.locator("#log")).to_contain_text("Best of")

    with page.expect_popup() as opening:
        page.get_by_role("link", name="Report").click()
    expect(opening.value.locator("body")).to_contain_text(MARKUP)
    opening.value.close()

    download(page, "Download model", tmp_path / "model/model.npz")
    page.set_input_files("#rows", table)
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#preview")).to_contain_text(f"p_{MARKUP}")
    download(page, "Download CSV", tmp_path / "predictions.csv")
    assert (tmp_path / "predictions.csv").read_text() == to_csv(
        evo.load_model(tmp_path / "model").predict(table)
    )
    assert page.locator("img").count() == 0


def test_a_sweep_gives_the_plain_answer(page, service, tmp_path):
    (table := tmp_path / "my (odd) table!.csv").write_bytes(awkward_table())
    page.set_input_files("#table", table)
    page.get_by_label("Column to predict").select_option(label="label")
    page.get_by_label("Kind").select_option("sweep")
    page.get_by_label("Preset").select_option("paper")
    for label, text in {
        "Population": "2",
        "Generations": "1",
        "Repetitions": "1",
        "to blank": "0, 20",
    }.items():
        page.get_by_label(label).fill(text)
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#state")).to_have_text("finished")
    expect(page.locator("#figures")).to_contain_text("4 of 4")
    expect(page.locator("#summary")).to_contain_text("mean rank")
    download(page, "results.csv", tmp_path / "results.csv")
    config = service.runs / page.url.partition("#run=")[2] / "sweep.yaml"
    CliRunner().invoke(app, ["sweep", str(config), "--out", str(tmp_path / "plain"), "--backend", "local"])
    assert (tmp_path / "results.csv").read_bytes() == (tmp_path / "plain/results.csv").read_bytes()


def start_and_predict(page, rows):
    page.get_by_label("Population").fill("2")
    page.get_by_label("Generations").fill("1")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#state")).to_have_text("finished")
    page.set_input_files("#rows", rows)
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#preview")).to_be_visible()
    expect(page.get_by_role("button", name="Fill missing values")).to_be_hidden()


def test_interventions_take_a_condition_or_action_columns(page, tmp_path):
    (table := tmp_path / "table.csv").write_bytes(experiments())
    page.set_input_files("#table", table)
    page.get_by_label("Model family").select_option("interventions")
    page.get_by_label("names the condition").select_option(label="condition")
    expect(page.locator("#columns .target")).to_contain_text("2 actions")
    page.get_by_label("names the condition").select_option("none")
    for action in ("heat", "salt"):
        page.get_by_label(f"{action} is an action").check()
        expect(page.locator("#columns tr", has=page.get_by_label(f"Use {action}"))).to_contain_text("action")
    page.get_by_label("Use condition").uncheck()
    (rows := tmp_path / "actions.csv").write_text("heat,salt\n1,0\n")
    start_and_predict(page, rows)
    expect(page.locator("#figures")).to_contain_text("test NLL")
    expect(page.locator("#preview")).to_contain_text(MARKUP)


def test_arrays_go_to_the_carving_family(page, tmp_path):
    (images := tmp_path / "images.npz").write_bytes(arrays())
    page.set_input_files("#table", images)
    expect(page.get_by_label("Model family")).to_have_value("carving")
    start_and_predict(page, images)
    expect(page.locator("#preview")).to_contain_text("p_1")


def test_the_form_signs_in(browser, service):
    page = browser.new_page()
    page.goto(service.url)
    for token, outcome in (("wrong", "not the token"), (TOKEN, "New run")):
        page.get_by_label("Enter the token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("body")).to_contain_text(outcome)
    page.close()
