import shutil

import numpy as np
import pandas as pd
import pytest

from evo.running.observer import Observer
from evo.storage.store import open_store
from evo.sweep.config import SweepConfig
from evo.sweep.folder import SweepFolder
from evo.sweep.running import run_sweep
from tests.evo.report.pages import QUICK, points, report, rows, text

METHODS = ["forward", "backward"]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    home = tmp_path_factory.mktemp("private place")
    config = SweepConfig(
        datasets={"iris": {"source": "sklearn:iris"}, "gone": {"source": str(home / "<b>.csv")}},
        missing=[0, 0.2],
        repetitions=2,
        base={"preset": "paper", "search": {"method": "none"}, "model": QUICK["paper"]},
        methods={name: {"model": {"direction": name}} for name in METHODS},
        execution={"backend": "local"},
    )
    outcome = run_sweep(config, SweepFolder(open_store(home / "sweep")), Observer())
    return home / "sweep", outcome, report(home / "sweep")


def test_the_tables_are_the_sweeps_summary(swept):
    _, outcome, page = swept
    assert (page.state, page.facts["cells finished"]) == ("finished", "8 of 16")
    for section in outcome.summary[:2]:
        assert rows(page.figures[section.title]) == [list(row) for row in section.rows]
    ranks = page.figure("Test error").findall(".//tbody/tr")[-1]
    assert text(ranks[0]) == "mean rank"
    assert ranks.findtext("td/b") == min(text(cell) for cell in ranks[2:])


def test_error_against_missing_rate(swept):
    folder, _, page = swept
    results = pd.read_csv(folder / "results.csv").query("dataset == 'iris'")
    for method in METHODS:
        means = results[results["method"] == method].groupby("missing")["error"].mean()
        np.testing.assert_allclose(points(page.figures["iris"], method), means.reset_index(), rtol=1e-3)


def test_failed_cells_are_named_without_paths(swept):
    page = swept[2]
    ((dataset, _, cells, cause),) = rows(page.figure("Failed cells"))
    assert (dataset, cells) == ("gone", "8")
    assert "<b>.csv" in cause
    assert "private" not in page.html


def test_an_unfinished_sweep_is_read_from_its_cells(swept, tmp_path):
    folder = shutil.copytree(swept[0], tmp_path / "sweep")
    (folder / "results.csv").unlink()
    shutil.rmtree(folder / "cells/iris/0.2")
    (folder / "cells/iris/0/backward/1/result.json").write_text("{")
    with open_store(folder).locked():
        page = report(folder)
    assert (page.state, page.facts["cells finished"]) == ("running", "3 of 16")
    assert "4 of 16 cells are unfinished" in page.notices
    assert "result.json is damaged" in text(page.figure("Failed cells"))
    assert [row[1] for row in rows(page.figure("Test error"))] == ["0%", "", ""]

    shutil.rmtree(folder / "cells")
    page = report(folder)
    assert (page.state, page.facts["cells finished"]) == ("interrupted", "0 of 16")
