"""The manual: its links lead somewhere, and its examples run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import evo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a page's blocks of Python and shell in order, and gives the variables that they leave."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run(page):
        variables = {"__name__": "example"}
        for language, code in re.findall(r"```(python|sh)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            if language == "sh":
                subprocess.run(["sh", "-ec", code], check=True)
            else:
                exec(code, variables)
        return variables

    return run


def test_the_tutorial(follow):
    assert follow("docs/tutorial.md")["accuracy"] > 0.85
    chances = pd.read_csv("predictions.csv")["p_malignant"]
    assert pd.read_csv("reasons.csv").sum(axis=1).tolist() == pytest.approx(chances.tolist(), abs=1e-4)


def test_the_example_of_a_space(follow):
    assert follow("docs/spaces.md")["result"].best.fitness < 10


def test_the_example_of_imputation(follow):
    left = follow("docs/decisions.md")
    assert len(left["tables"]) == 5 and left["filled"].notna().all(axis=None)


def test_the_readme_finds_its_minimum(follow, capsys):
    follow("README.md")
    assert float(capsys.readouterr().out.removeprefix("x=")) == pytest.approx(2, abs=0.05)


# What each other page's examples must leave behind.
OUTCOMES = {
    "configuration.md": lambda left: left["result"].best.fitness < 0.1,
    "interventions.md": lambda left: len(left["drawn"]) == 100,
    "optuna.md": lambda left: len(left["result"].trials) == 24,
    "search.md": lambda left: left["best"].standard_error > 0 and len(left["result"].schedule) > 0,
    "sweeps.md": lambda left: set(left["cells"]["status"]) == {"finished"},
    "usage.md": lambda left: len(left["predictions"]) == 178 and len(left["classifier"].roles_) == 5,
}


def test_no_page_has_an_example_that_is_not_run():
    manual = [page for page in PAGES if page.parent.name != "reference"]
    with_examples = {page.name for page in manual if re.search(r"```(python|sh)\n", page.read_text())}
    assert with_examples == {"README.md", "tutorial.md", "spaces.md", "decisions.md", *OUTCOMES}


@pytest.mark.parametrize("page", OUTCOMES)
def test_the_examples_of_a_page(page, follow, shared_ray, monkeypatch):
    monkeypatch.setattr("evo_core.tabular.plan.run_seconds", lambda rows, features: 0.3)
    if page == "interventions.md":  # its text makes this run with a command
        tiny = ROOT / "tests/core/interventions/tiny.yaml"
        evo.run(evo.RunConfig.load(tiny, execution={"backend": "local"}), "runs/pairs")
    assert OUTCOMES[page](follow(f"docs/{page}"))
