"""The page in headless browsers, before a real `evo serve`."""

import re
from functools import partial

import pandas as pd
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo_core.data.output import to_csv
from tests.evo.service import browsers
from tests.evo.service.helpers import MARKUP, TOKEN, awkward_table
from tests.evo.service.pages import download, press, start, upload
from tests.evo.test_sweep import untimed

pytestmark = pytest.mark.slow


def test_from_upload_to_predictions(page, service, tmp_path):
    assert TOKEN not in page.url
    table = upload(page, tmp_path / "table.csv", awkward_table(), "label")
    expect(page.locator("#columns .target")).to_contain_text("2 classes")
    expect(page.locator("#columns")).to_contain_text(MARKUP)
    page.get_by_label("Name", exact=True).fill(MARKUP)
    start(page, "paper", 6, 10000)

    expect(page.locator("#title")).to_have_text(MARKUP)
    expect(page.locator("#trial-plots svg").first).to_be_visible()
    press(page, "Stop")
    expect(page.locator("#state")).to_have_text("stopped")
    page.get_by_role("button", name="Resume").dblclick()
    expect(page.locator("#state")).to_have_text(re.compile("waiting|running"))
    expect(page.locator("#run-problem")).to_be_hidden()
    run_id = page.url.partition("#run=")[2]
    generations = service.stop(run_id)["progress"]["generation"] + 1  # cut it short
    service.api.post(f"/runs/{run_id}/resume", json={"generations": generations})
    expect(page.locator("#state")).to_have_text("finished")
    expect(page.locator("#measures")).to_contain_text("error")
    expect(page.locator("#ending")).to_contain_text(f"from generation {generations}")
    page.get_by_text("Log", exact=True).click()
    expect(page.locator("#log")).to_contain_text("Best of")

    with page.expect_popup() as opening:
        page.get_by_role("link", name="Report", exact=True).click()
    report = opening.value
    report.locator("a[href^='#']").last.click()
    report.reload()
    expect(report.locator("body")).to_contain_text(MARKUP)
    report.close()

    model = download(page, "Download model", tmp_path)
    page.set_input_files("#rows", table)
    press(page, "Predict")
    expect(page.locator("#preview")).to_contain_text(f"p_{MARKUP}")
    predictions = download(page, re.compile("Download .*csv"), tmp_path)
    assert "onerror" in model.name and "table" in predictions.name
    assert predictions.read_text() == to_csv(evo.load_model(model).predict(table))
    assert page.locator("img").count() == 0


def test_a_sweep_gives_the_plain_answer(page, service, tmp_path):
    upload(page, tmp_path / "my (odd) table!.csv", awkward_table(), "label")
    page.get_by_label("Kind").select_option("sweep")
    page.get_by_label("Repetitions").fill("1")
    page.get_by_label("to blank").fill("0, 20")
    page.get_by_label("Measure to compare by").select_option("log_loss")
    start(page, "paper", generations=2)
    expect(page.locator("#state")).to_have_text("finished")
    expect(page.locator("#figures")).to_contain_text("4 of 4")
    expect(page.locator("#summary")).to_contain_text("mean rank")
    table = pd.read_csv(download(page, "results.csv", tmp_path)).groupby("method")["log_loss"].mean()
    expect(page.locator("#figures")).to_contain_text(
        f"test log loss{table.min():.4g}mean of {table.idxmin()}"
    )
    results = download(page, "results.csv", tmp_path)
    config = service.runs / page.url.partition("#run=")[2] / "sweep.yaml"
    CliRunner().invoke(app, ["sweep", str(config), "--out", str(tmp_path / "plain"), "--backend", "local"])
    assert untimed(results.read_bytes()) == untimed((tmp_path / "plain/results.csv").read_bytes())
    page.locator("#cells a").first.click()
    expect(page.get_by_role("link", name="Back to its sweep")).to_be_visible()
    expect(page.locator("#trials")).to_be_visible()
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator("#list tr", has_text="my (odd) table")).to_contain_text(f"log loss {table.min():.4g}")


def test_the_main_path_in_firefox_behind_tls(service, tmp_path):
    (table := tmp_path / "table.csv").write_bytes(awkward_table())
    with browsers.tls_proxy(service.url, tmp_path) as url, browsers.firefox() as firefox:
        find = partial(firefox.find_element, "css selector")  # it waits
        firefox.get(f"{url}/?token={TOKEN}#new")
        find("#new:not([hidden]) #table").send_keys(str(table))
        find("#understanding:not([hidden]) #target option[value='2']").click()
        find("#columns .target:last-child")
        find("[data-key='search.effort']").send_keys("0.01")
        find("#start:enabled").click()
        find("#using:not([hidden]) #rows").send_keys(str(table))
        find("#predictions:enabled").click()
        assert f"p_{MARKUP}" in find("#preview:has(td)").text
        assert find("#model-plots svg").is_displayed()
        assert [cookie["secure"] for cookie in firefox.get_cookies()] == [True]
