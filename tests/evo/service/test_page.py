"""The page in headless Chromium, before a service without Ray."""

import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import evo
from tests.evo.service.helpers import (
    MARKUP,
    TOKEN,
    Site,
    arrays,
    awkward_table,
    clinic,
    edit_result,
    experiments,
    images_zip,
    tiny_sweep,
)
from tests.evo.service.pages import column, download, press, start, upload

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

    page.get_by_label("Effort").fill("7")
    upload(page, tmp_path / "wrong.csv", awkward_table())
    expect(page.locator("#columns")).to_contain_text("größe")
    for label in ("Effort", "Name"):  # an unrelated table starts afresh
        expect(page.get_by_label(label, exact=True)).to_have_value("")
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
    page.route("**/*", lambda route: route.abort(), times=1)
    page.get_by_label("Enter the token").fill(TOKEN)
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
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


@pytest.fixture
def trained(_clinic_once, service):
    return shutil.copytree(_clinic_once, service.runs / "clinic")


def choose_clinic(page, tmp_path):
    upload(page, tmp_path / "clinic.csv", clinic().to_csv(index=False), "ill")
    expect(page.locator("#columns .target")).to_contain_text("2 classes")


def give(page, path, rows, **how):
    rows.to_csv(path, index=False, **how)
    page.set_input_files("#rows", path)
    expect(page.locator("#rows-name")).to_contain_text(f"{path.name}, {len(rows)} row")


def answer(page, tmp_path, **how):
    return pd.read_csv(download(page, re.compile("Download .*csv"), tmp_path), **how)


def test_a_file_without_rows_is_explained_and_arrays_leave_no_trace(page, tmp_path):
    pd.DataFrame(columns=["größe", "ill"]).to_excel(book := io.BytesIO(), index=False)
    choose_clinic(page, tmp_path)
    for name, content in {
        "head.csv": "größe,ill\n",
        "head.xlsx": book.getvalue(),
        "line.csv": "1,2,3",
    }.items():
        upload(page, tmp_path / name, content)
        expect(page.locator("#table-name")).to_have_text(name)
        expect(page.locator("#table-problem")).to_contain_text("row")
    choose_clinic(page, tmp_path)
    upload(page, tmp_path / "images.npz", arrays())
    expect(page.get_by_label("Model family")).to_have_value("carving")
    expect(page.locator("#start")).to_be_enabled()
    upload(page, tmp_path / "other.csv", awkward_table())
    expect(page.locator("#columns")).to_contain_text("label")
    expect(page.get_by_label("Model family")).to_have_value("causal")


def test_the_form_outlasts_a_reload_but_not_a_new_run(page, service, tmp_path):
    upload(page, tmp_path / "clinic.csv", clinic().to_csv(index=False).encode("cp1252"))
    page.locator("#table-problem").get_by_role("button", name="cp1252").click()
    page.get_by_label("Predict it as").select_option("classification")
    page.get_by_label("Column to predict").select_option(label="ill")
    expect(page.locator("#columns .target")).to_contain_text("ill")
    page.locator("#new").get_by_label("Also missing").fill("-999")
    page.locator("#new").get_by_label("Also missing").press("Enter")
    page.get_by_label("Effort").fill("0.03")
    page.get_by_label("Effort").press("Enter")
    page.locator("#goal").select_option("recall")
    page.get_by_label("Share to find").fill("80")
    page.reload()
    expect(page.locator("#table-name")).to_have_text("clinic.csv")
    expect(page.get_by_label("Predict it as")).to_have_value("classification")

    page.get_by_role("link", name="New run").click()
    expect(page.locator("#table-name")).to_be_empty()
    page.go_back()
    assert service.api.get("/runs").json() == []
    press(page, "Start")
    config = service.submitted(page)
    assert (config["model"], config["search"]) == ({"threshold": {"recall": 0.8}}, {"effort": "0.03"})
    assert (config["data"]["missing"], config["data"]["encoding"]) == (["-999"], "cp1252")

    page.get_by_role("link", name="Start again with changes").click()
    expect(page.get_by_label("Share to find")).to_have_value("80%")
    page.get_by_role("link", name="New run").click()
    choose_clinic(page, tmp_path)
    expect(page.get_by_label("Effort")).to_have_value("")


def test_a_slip_is_refused_in_the_pages_own_words(page, service, tmp_path):
    rows = clinic().assign(id=range(200), country=["NA", "DE", "FR", "US"] * 50)
    upload(page, tmp_path / "clinic.csv", rows.to_csv(index=False), "ill")
    expect(page.locator("#notes")).to_contain_text("“Also missing”")
    expect(page.locator("#notes")).not_to_contain_text(re.compile(r"`|data\."))
    page.locator("#goal").select_option("probability")
    page.get_by_text("More settings").click()
    slips = [
        ("Probability", "0", "“Probability” must be above 0% and below 100%", "0.3"),
        ("Probability", "1", "1% or 100%", "30"),
        ("Effort", "lots", "“Effort” cannot be 'lots'", "1"),
        ("Time budget", "soon", "“Time budget” cannot be 'soon'", ""),
        ("Population", "5000", "“Population” is 5,000", ""),
    ]
    for label, slip, words, right in slips:
        page.get_by_label(label, exact=True).fill(slip)
        press(page, "Start")
        expect(page.locator("#start-problem")).to_contain_text(words)
        expect(page.get_by_label(label, exact=True)).to_have_value(slip)
        page.get_by_label(label, exact=True).fill(right)
    press(page, "Start")
    assert service.submitted(page)["model"]["threshold"] == 0.3


def test_an_answer_follows_the_coverage_and_the_id_column(page, service, trained, tmp_path):
    page.goto(f"{service.url}/#run=clinic")
    expect(page.locator("#ending")).to_contain_text("At a threshold of")
    expect(page.locator("#members")).to_contain_text("%")
    expect(page.locator("#model-plots")).to_contain_text("größe")
    expect(page.locator("#trials thead")).to_contain_text("seconds")
    page.locator("#trials").get_by_role("button", name="fitness").click()
    expect(page.locator("#trials th[aria-sort=descending]")).to_have_text("fitness")

    give(page, tmp_path / "new.csv", clinic())
    press(page, "With uncertainty")
    page.get_by_label("ID column").select_option("patient")
    expect(page.locator("#preview")).to_contain_text("P-0")
    for typed, coverage in (("0.6", 0.6), ("97", 0.97)):
        page.get_by_label("Coverage").fill(typed)
        page.get_by_label("Coverage").press("Enter")
        expect(page.get_by_label("Coverage")).to_have_value(f"{coverage:.0%}")
        found, sets = answer(page, tmp_path), evo.load_model(trained).predict_set(clinic(), coverage)
        assert found[sets.columns].equals(sets)
        assert all(row[f"in_{row['ill']}"] for _, row in found.iterrows())
    page.get_by_label("Coverage").fill("100")
    page.get_by_label("Coverage").press("Enter")
    expect(page.locator("#use-problem")).to_contain_text("“Coverage” must be above 0% and below 100%")
    expect(page.locator("#answer")).to_be_hidden()
    press(page, "Evaluate")
    expect(page.locator("#evaluated")).to_contain_text("Baseline")
    expect(page.locator("#remarks")).to_contain_text("the file that the model learned from")


def test_fill_agrees_with_predict_and_keeps_the_files_notation(page, service, trained, tmp_path):
    page.goto(f"{service.url}/#run=clinic")
    rows = clinic().assign(ill=None, weight=clinic()["weight"].str.replace(".", ","))
    rows.loc[:9, "größe"] = None
    give(page, tmp_path / "new.csv", rows, sep=";", decimal=",")
    press(page, "Predict")
    predicted = answer(page, tmp_path, sep=None, engine="python")["ill"]
    press(page, "Fill missing values")
    expect(page.locator("#preview th")).to_have_text(list(rows.columns))
    filled = answer(page, tmp_path, sep=";", decimal=",")
    assert filled["ill"].equals(predicted)
    assert filled["größe"].notna().all() and filled["größe"][10:].equals(rows["größe"][10:])


def test_drift_reasons_and_onnx_inputs_are_shown(page, service, trained, tmp_path):
    page.goto(f"{service.url}/#run=clinic")
    give(page, tmp_path / "moved.csv", clinic().assign(größe=clinic()["größe"] + 3))
    expect(page.locator("#drift b")).to_have_text(["größe"])
    give(page, tmp_path / "same.csv", rows := clinic()[:40])
    expect(page.locator("#drift")).to_contain_text("No column")

    press(page, "Explain")
    page.get_by_label("From row").fill("40")
    page.get_by_label("From row").press("Enter")
    model, reason = evo.load_model(trained), page.locator(".reason")
    expect(reason).to_have_count(1)
    expect(reason).to_contain_text(
        f"Row 40: the probability of 'ja' is {model.predict(rows)['p_ja'][39]:.3g}"
    )
    rise = model.explain(rows[39:])["größe"].item()
    expect(reason.locator("li", has_text="größe").locator("i")).to_have_class(
        "raises" if rise > 0 else "lowers"
    )
    numbers = reason.locator("li b")
    assert len({len(text) for text in numbers.all_inner_texts() if text != "0"}) == 1
    assert (
        len({each.bounding_box()["height"] for each in numbers.all()}) == 1
    )  # none is broken over two lines
    page.get_by_label("ID column").select_option("größe")
    press(page, "Every column's contribution, as CSV")
    expect(page.locator("#preview th")).to_have_text(["größe (given)", "größe", "weight", "base_value"])

    with page.expect_download() as arriving:
        press(page, "Download as ONNX")
    assert arriving.value.suggested_filename == "clinic-model.onnx"
    expect(page.locator("#input-list tr", has_text="weight")).to_contain_text("kg")


@pytest.fixture
def rivals(trained, service):
    """Beside `clinic`, its copies with other results. `better` also has a score for new entities."""

    def copy(name, auc, **details):
        def change(result):
            result["test"]["auc"] = auc
            result["details"] |= details

        edit_result(shutil.copytree(trained, service.runs / name), change)

    holdout = {"kind": "entities", "column": "ward", "rows": 30, "test": {"auc": 0.4321}, "baseline": {}}
    later = holdout | {"kind": "later", "column": "date_of_admission"}
    copy("better", 0.9876, holdouts=[holdout, later], features=[{"formula": "größe / weight", "gain": 0.02}])
    copy("worse", 0.1234, decision={"positive": "nein", "found": 1, "missed": 1, "false_alarms": 0})


def test_the_list_marks_the_best_and_compares_only_what_is_seen(page, service, rivals, plain):
    page.get_by_role("link", name="Runs", exact=True).click()
    press(page, "Score")
    expect(page.locator("#list a")).to_have_text(["better", "clinic", "worse", "plain"])
    best = page.locator("#list tr", has=page.locator(".best"))
    expect(best).to_contain_text(
        re.compile("better.*AUC 0.9876.*new values of ward: 0.4321.*higher is better")
    )
    for name in ("plain", "better", "worse"):
        page.get_by_label(f"Compare {name}").check()
    page.get_by_label("Filter").fill("clinic.csv")
    press(page, "Compare the ticked")
    expect(page.locator("#sides a")).to_have_text(["1. better", "2. worse"])
    expect(page.locator("#cautions")).to_have_text(re.compile("^They score different.*'ja'.*'nein'"))
    expect(page.locator("#sides")).to_contain_text("AUC on new values of ward")
    expect(page.locator("#sides .best")).to_have_count(0)
    page.go_back()
    expect(page.get_by_label("Compare better")).not_to_be_checked()
    page.goto(f"{service.url}/#compare=clinic&compare=plain")
    expect(page.locator("#cautions")).to_contain_text("test rows differ")


def test_a_stopped_extension_leaves_the_finished_scores(page, service, trained):
    page.goto(f"{service.url}/#run=clinic")
    score = page.locator("#figures div").first.inner_text()
    config = evo.RunConfig.load(trained / "config.yaml")
    longer = f"generations: {config.search.generations + 9}"
    (trained / "config.yaml").write_text(
        re.sub(r"generations: \d+", longer, (trained / "config.yaml").read_text())
    )
    page.reload()
    expect(page.locator("#state")).to_have_text("stopped")
    expect(page.locator("#figures div").first).to_have_text(score, use_inner_text=True)
    expect(page.locator("#measures")).to_contain_text("AUC")
    assert "evo resume" not in service.api.get("/runs/clinic/report").text
    [run] = service.api.get("/runs").json()
    assert (run["state"], run["score"]["measure"]) == ("stopped", "auc")


# The elements that match, and reach past the screen or are cut by a box around them.
CUT = """(selector) => [...document.querySelectorAll(selector)].filter((element) => {
  const text = document.createRange();
  text.selectNodeContents(element);
  for (let box = element; box; box = box.parentElement) {
    const edge = Math.min(innerWidth, box.getBoundingClientRect().right);
    if (text.getBoundingClientRect().right > edge + 1) return true;
  }
}).map((element) => element.textContent)"""


def test_a_phone_shows_every_score_whole(page, service, rivals):
    page.set_viewport_size({"width": 360, "height": 740})
    views = {
        "runs": "#list .score b",
        "compare=better&compare=worse": "#sides td",
        "run=better": "dd, #measures td",
    }
    for view, scores in views.items():
        page.goto(f"{service.url}/#{view}")
        expect(page.locator(scores).filter(has_text="0.4321").first).to_be_visible()
        assert page.evaluate(CUT, scores) == []
    expect(page.locator("#constructed")).to_contain_text("größe / weight")


def test_text_and_ids_are_listed_as_such_and_can_be_overruled(page, service, tmp_path):
    remarks = [f"came in on day {at} and seemed to be rather tired" for at in range(200)]
    upload(page, tmp_path / "clinic.csv", clinic().assign(remark=remarks).to_csv(index=False), "ill")
    expect(column(page, "patient").locator("td").nth(4)).to_contain_text(re.compile("left out: .* ID$"))
    expect(column(page, "remark").locator("td").nth(4)).to_have_text("text")
    for name, kind, shown in (("patient", "text", "text"), ("remark", "categorical", "ID|categories")):
        page.get_by_label(f"Type of {name}").select_option(kind)
        expect(column(page, name).locator("td").nth(4)).to_have_text(re.compile(shown))
    press(page, "Start")
    assert service.submitted(page)["data"]["types"] == {"patient": "text", "remark": "categorical"}


def test_a_model_that_does_not_export_names_a_control_that_helps(page, service, tmp_path):
    words = np.random.default_rng(0).choice(["tired", "well", "pale", "calm", "weak", "slow"], (200, 6))
    rows = pd.DataFrame({"remark": [" ".join(each) for each in words]})
    rows["ill"] = rows["remark"].str.contains("pale")
    upload(page, tmp_path / "remarks.csv", rows.to_csv(index=False), "ill")
    page.get_by_label("Effort").fill("0.01")
    press(page, "Start")
    service.drive(service.folder(page))
    expect(page.locator("#no-onnx")).to_contain_text("“Constructed columns” set to “only those that export”")
    expect(page.locator("#constructed")).to_contain_text("remark")
    give(page, tmp_path / "new.csv", pd.DataFrame({"remark": ["calm but pale"]}))
    press(page, "Explain")
    expect(page.locator(".reason small")).to_contain_text("“pale” +")

    page.get_by_role("link", name="Start again with changes").click()
    page.get_by_label("Constructed columns").select_option(label="only those that export")
    page.get_by_label("Name", exact=True).fill("plain")
    page.reload()
    expect(page.get_by_label("Constructed columns")).not_to_have_value("")
