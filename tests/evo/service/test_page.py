"""The page in headless Chromium, before a service without Ray."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.evo.service.helpers import (
    MARKUP,
    TOKEN,
    Site,
    arrays,
    awkward_table,
    experiments,
    images_zip,
    tiny_sweep,
)
from tests.evo.service.pages import column, press, start, upload

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def _site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("runs")) as site:
        yield site


@pytest.fixture
def service(_site):
    yield _site
    for path in [*_site.runs.glob("[!.]*"), *_site.runs.glob(".deleted/*")]:
        shutil.rmtree(path)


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


def start_and_use(page, service, rows, button="Predict"):
    start(page)
    service.drive(service.folder(page))
    expect(page.locator("#state")).to_have_text("finished")
    page.set_input_files("#rows", rows)
    press(page, button)
    expect(page.locator("#answer")).to_be_visible()
    expect(page.get_by_role("button", name="Fill missing values")).to_be_hidden()


def test_interventions_take_a_condition_or_action_columns(page, service, tmp_path):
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
    start_and_use(page, service, rows)
    expect(page.locator("#figures")).to_contain_text("test NLL")
    expect(page.locator("#preview")).to_contain_text(MARKUP)


def test_arrays_go_to_the_carving_family(page, service, tmp_path):
    images = upload(page, tmp_path / "images.npz", arrays())
    expect(page.get_by_label("Model family")).to_have_value("carving")
    start_and_use(page, service, images)
    expect(page.locator("#preview")).to_contain_text("p_1")


def test_a_zip_of_images_goes_to_the_crf_family(page, service, tmp_path):
    images = upload(page, tmp_path / "photos.zip", images_zip())
    expect(page.get_by_label("Model family")).to_have_value("crf")
    start_and_use(page, service, images, "Draw masks")
    press(page, "Predict")
    expect(page.locator("#preview")).to_contain_text("scene 0.png")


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
    page.go_back()
    page.get_by_label("Filter").clear()
    press(page, "Restore größer")
    expect(page.locator("#list")).to_contain_text("größer")
    expect(page.locator("#trash")).to_be_hidden()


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


def test_an_action_is_bound_to_the_run_that_it_names(page, service, plain):
    shutil.copytree(service.runs / plain, service.runs / "other")
    for action in ("Delete", "Rename", "Extend"):
        for name in (plain, "other"):
            page.goto(f"{service.url}/#run={name}")
            expect(page.locator("#title")).to_have_text(name)
        press(page, action)
        expect(page.locator("#question")).to_contain_text("“other”")
        page.go_back()
        expect(page.locator("#title")).to_have_text(plain)
        expect(page.locator("#asking")).to_be_hidden()
    assert not list(service.runs.glob("*/.service"))

    page.go_forward()
    expect(page.locator("#title")).to_have_text("other")
    press(page, "Delete")
    page.evaluate("document.getElementById('asking').close = () => {}")  # as if the question stayed open
    page.go_back()
    expect(page.locator("#title")).to_have_text(plain)
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.locator("#confirm").click()
    assert [run["id"] for run in service.api.get("/runs").json()] == [plain]


def test_a_sweep_starts_again_with_its_measure(page, service):
    config = tiny_sweep(measure="log_loss", methods=["evolution", "random"])
    first = service.api.post("/runs", json={"config": config}).json()["id"]
    page.goto(f"{service.url}/#new={first}")
    expect(page.get_by_label("Measure to compare by")).to_have_value("log_loss")
    press(page, "Start")
    expect(page.locator("#title")).to_have_text(f"{first} again")
    assert service.submitted(page)["measure"] == "log_loss"
