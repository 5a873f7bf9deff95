"""The page in headless browsers."""

import re
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo_core.data.output import to_csv
from tests.evo.service import browsers
from tests.evo.service.helpers import MARKUP, PATIENCE, TOKEN, arrays, awkward_table, experiments, images_zip

pytestmark = pytest.mark.slow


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


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def download(page, label, folder):
    with page.expect_download() as arriving:
        page.get_by_role("link", name=label).click()
    arriving.value.save_as(path := folder / arriving.value.suggested_filename)
    return path


def upload(page, path, content, target=None):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    page.set_input_files("#table", path)
    if target:
        page.get_by_label("Column to predict").select_option(label=target)
    return path


def start(page, preset=None, population=2, generations=1):
    page.get_by_text("More settings").click()
    if preset:
        page.get_by_label("Preset").select_option(preset)
    page.get_by_label("Population").fill(str(population))
    page.get_by_label("Generations").fill(str(generations))
    press(page, "Start")


def column(page, name):
    return page.locator("#columns tr", has=page.get_by_label(f"Use {name}", exact=True))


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
    expect(page.locator("#log")).to_contain_text("error")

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


def test_a_finished_model_is_put_to_every_use(page, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200).round(3)
    ill = np.where(x + rng.normal(size=200) > 1, "ja", "nein")
    rows = pd.DataFrame({"patient": [f"P-{at}" for at in range(200)], "größe": x, "ill": ill})
    table = upload(page, tmp_path / "clinic.csv", rows.to_csv(index=False).encode("cp1252"))
    page.locator("#table-problem").get_by_role("button", name="cp1252").click()
    page.get_by_label("Column to predict").select_option(label="ill")
    page.get_by_label("Effort").fill("0.03")
    page.locator("#goal").select_option("recall")
    press(page, "Start")
    expect(page.locator("#ending")).to_contain_text("At a threshold of")
    expect(page.locator("#model-plots")).to_contain_text("größe")
    page.locator("#trials").get_by_role("button", name="fitness").click()
    expect(page.locator("#trials th[aria-sort=descending]")).to_have_text("fitness")

    page.set_input_files("#rows", table)
    page.get_by_label("ID column").select_option("patient")
    shown = {"Predict": "P-0", "With uncertainty": "P-0", "Explain": "größe", "Evaluate": "Baseline"}
    for button, text in shown.items():
        press(page, button)
        expect(page.locator("#preview")).to_contain_text(text)
    with page.expect_download() as arriving:
        press(page, "Download as ONNX")
    assert arriving.value.suggested_filename == "clinic-model.onnx"

    page.get_by_role("link", name="Start again with changes").click()
    expect(page.get_by_label("Effort")).to_have_value("0.03")
    expect(page.locator("#columns .target")).to_contain_text("ill")


@pytest.mark.parametrize(
    ("cells", "control", "understood"),
    [
        (["-", *range(39)], "missing", "numeric"),
        ([f"0{1 + at % 9}/0{1 + at % 7}/2021" for at in range(40)], "day first", "date"),
        ([f"4,{300 + at}" for at in range(40)], "point", "numeric"),
    ],
)
def test_a_control_settles_a_question_about_the_file(page, tmp_path, cells, control, understood):
    content = pd.DataFrame({"odd": cells, "label": ["a", "b"] * 20}).to_csv(index=False, sep="\t")
    upload(page, tmp_path / "table.csv", content, "label")
    expect(page.locator("#table-problem")).to_contain_text("odd")
    expect(page.locator("#new")).not_to_contain_text("--")
    page.locator("#table-problem").get_by_role("button", name=control).click()
    expect(column(page, "odd").locator("td").nth(4)).to_contain_text(understood)
    expect(page.locator("#table-problem")).to_be_hidden()


def test_a_sheet_is_chosen(page, tmp_path):
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as writer:
        for name in ("first", "second"):
            pd.DataFrame({f"in {name}": np.arange(40) % 7, "y": 2}).to_excel(writer, sheet_name=name)
    page.set_input_files("#table", book)
    page.locator("#table-reading").get_by_label("Sheet").select_option("second")
    expect(page.locator("#columns")).to_contain_text("in second")


def test_choices_outlast_another_file_and_an_edited_file_is_read_anew(page, tmp_path):
    rows = pd.DataFrame({"id": range(60), "leak": [0, 1] * 30, "zone": [1, 2, 3] * 20, "y": ["a", "b"] * 30})
    path = upload(page, tmp_path / "table.csv", rows.to_csv(index=False), "y")
    expect(column(page, "id")).to_have_class("unused")
    page.get_by_label("Use id").check()
    expect(column(page, "id")).not_to_have_class("unused")
    page.get_by_label("Type of zone").select_option("categorical")
    expect(column(page, "zone")).to_contain_text("3 categories")
    page.get_by_label("Name", exact=True).fill("mine")
    page.get_by_label("Use leak").press("Space")
    expect(column(page, "leak")).to_have_class("unused")
    expect(page.get_by_label("Use leak")).to_be_focused()

    upload(page, tmp_path / "wrong.csv", awkward_table())
    expect(page.locator("#columns")).to_contain_text("größe")
    for count in (50, 40):
        upload(page, path, rows[:count].to_csv(index=False))
        expect(page.locator("#size")).to_contain_text(f"{count} rows")
    page.get_by_label("Model family").select_option("carving")
    expect(page.locator("#columns .target")).to_contain_text("2 classes")
    expect(page.get_by_label("Use leak")).not_to_be_checked()
    expect(page.get_by_label("Name", exact=True)).to_have_value("mine")


def test_an_answer_is_never_shown_under_another_file(page, service, plain, tmp_path):
    page.goto(f"{service.url}/#run={plain}")
    for name, count in (("long.csv", 60), ("short.csv", 3)):
        (tmp_path / name).write_bytes(awkward_table(count))
    page.set_input_files("#rows", tmp_path / "long.csv")
    page.route("**/predictions?filename=long*", lambda route: None)  # it is never answered
    press(page, "Predict")
    expect(page.locator("#use-work")).to_contain_text("long.csv")
    page.set_input_files("#rows", tmp_path / "short.csv")
    press(page, "Predict")
    expect(page.locator("#preview tbody tr")).to_have_count(3)


def test_runs_are_filtered_compared_renamed_and_deleted(page, service, plain):
    shutil.copytree(service.runs / plain, service.runs / "plainer")
    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_label("Filter").fill("plain label")
    expect(page.locator("#list tbody tr")).to_have_count(2)
    for name in ("plain", "plainer"):
        page.get_by_label(f"Compare {name}", exact=True).check()
    press(page, "Compare the ticked")
    expect(page.locator("#sides")).to_contain_text("test error")
    expect(page.locator("#cautions")).to_be_hidden()
    page.locator("#sides").get_by_role("link", name="plainer").click()
    press(page, "Rename")
    page.locator("#reply").fill("größer")
    page.locator("#confirm").click()
    expect(page.locator("#title")).to_have_text("größer")
    press(page, "Delete")
    page.locator("#confirm").click()
    expect(page.locator("#list tbody tr")).to_have_count(1)
    assert not (service.runs / "plainer").exists()
    page.goto(f"{service.url}/#run=plainer")
    expect(page.locator("#page-problem")).to_contain_text("deleted")


def test_a_sweep_gives_the_plain_answer(page, service, tmp_path):
    upload(page, tmp_path / "my (odd) table!.csv", awkward_table(), "label")
    page.get_by_label("Kind").select_option("sweep")
    page.get_by_label("Repetitions").fill("1")
    page.get_by_label("to blank").fill("0, 20")
    start(page, "paper")
    expect(page.locator("#state")).to_have_text("finished")
    expect(page.locator("#figures")).to_contain_text("4 of 4")
    expect(page.locator("#summary")).to_contain_text("mean rank")
    results = download(page, "results.csv", tmp_path)
    config = service.runs / page.url.partition("#run=")[2] / "sweep.yaml"
    CliRunner().invoke(app, ["sweep", str(config), "--out", str(tmp_path / "plain"), "--backend", "local"])
    assert results.read_bytes() == (tmp_path / "plain/results.csv").read_bytes()
    page.locator("#cells a").first.click()
    expect(page.get_by_role("link", name="Back to its sweep")).to_be_visible()
    expect(page.locator("#trials")).to_be_visible()


def start_and_use(page, rows, button="Predict"):
    start(page)
    expect(page.locator("#state")).to_have_text("finished")
    page.set_input_files("#rows", rows)
    press(page, button)
    expect(page.locator("#answer")).to_be_visible()
    expect(page.get_by_role("button", name="Fill missing values")).to_be_hidden()


def test_interventions_take_a_condition_or_action_columns(page, tmp_path):
    upload(page, tmp_path / "table.csv", experiments())
    page.get_by_label("Model family").select_option("interventions")
    page.get_by_label("names the condition").select_option(label="condition")
    expect(page.locator("#columns .target")).to_contain_text("2 actions")
    page.get_by_label("names the condition").select_option("")
    for action in ("heat", "salt"):
        page.get_by_label(f"{action} is an action").check()
        expect(column(page, action)).to_contain_text("action")
    page.get_by_label("Use condition").uncheck()
    (rows := tmp_path / "actions.csv").write_text("heat,salt\n1,0\n")
    start_and_use(page, rows)
    expect(page.locator("#figures")).to_contain_text("test NLL")
    expect(page.locator("#preview")).to_contain_text(MARKUP)


def test_arrays_go_to_the_carving_family(page, tmp_path):
    images = upload(page, tmp_path / "images.npz", arrays())
    expect(page.get_by_label("Model family")).to_have_value("carving")
    start_and_use(page, images)
    expect(page.locator("#preview")).to_contain_text("p_1")


def test_a_zip_of_images_goes_to_the_crf_family(page, tmp_path):
    images = upload(page, tmp_path / "photos.zip", images_zip())
    expect(page.get_by_label("Model family")).to_have_value("crf")
    start_and_use(page, images, "Draw masks")
    press(page, "Predict")
    expect(page.locator("#preview")).to_contain_text("scene 0.png")


def test_the_form_signs_in_and_goes_on_to_the_linked_run(browser, service, plain):
    page = browser.new_page()
    page.goto(f"{service.url}/#run={plain}")
    for token, outcome in (("wrong", "not the token"), (TOKEN, "predicts label")):
        page.get_by_label("Enter the token").fill(token)
        press(page, "Sign in")
        expect(page.locator("body")).to_contain_text(outcome)
    page.close()


def test_a_link_on_another_site_signs_in(browser, service, plain):
    page, elsewhere = browser.new_page(), service.url.replace("127.0.0.1", "localhost")
    link = f'<a href="{service.url}/?token={TOKEN}#run={plain}">our run</a>'
    page.route(f"{elsewhere}/", lambda route: route.fulfill(body=link, content_type="text/html"))
    page.goto(elsewhere)
    page.get_by_text("our run").click()
    expect(page.locator("#title")).to_have_text(plain)
    page.close()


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
