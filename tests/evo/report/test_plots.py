import base64
import json
import struct
import zlib

import numpy as np
import pandas as pd
import pytest

from evo.report import plot_json
from evo.report.lineage import lineage
from evo.report.plotting.style import numbers
from evo.report.search import progress
from evo.search.result import Found
from evo.search.trials import Trial
from evo_core.families.causal import CausalFamily
from evo_core.plots import Axis, Chart, Edge, Graph, Heatmap, Images, Node, Series, Topic
from evo_core.tabular.metrics import Decision
from evo_core.tabular.prediction_plots import of_classes, of_values
from tests.evo.report.pages import quick_run, report, text, view


def test_a_family_supplies_its_own_plots(tmp_path, monkeypatch):
    shifts = np.array([[0.5, -1.0]])

    def plots(_, findings):
        own = [
            Images("Weights", [("<unit>", np.array([[0, 0.2, 1]]))]),
            Graph("Probable", [Node("a", 0, 0), Node("b", 1, 1)], [Edge(0, 1, 0.9)], has_arrows=True),
            Heatmap("Shifts", "action", "variable", ["heat"], ["a", "b"], shifts, shifts),
        ]
        return [Topic(f"After {len(findings.traits)} generations", own), Topic("Empty", [])]

    monkeypatch.setattr(CausalFamily, "plots", plots)
    quick_run(tmp_path, {"source": "sklearn:iris"})
    page = report(tmp_path)
    assert text(page.root.find(".//h2")) == "After 3 generations" and "Empty" not in page.html
    assert view(page.figure("Probable"))["data"][0]["hovertext"] == "a → b: 0.9"
    assert view(page.figure("Shifts"))["data"][0]["hovertext"] == [["heat → a: 0.5", "heat → b: -1"]]
    png = base64.b64decode(page.figure("Weights").find(".//img").get("src").split(",")[1])
    assert struct.unpack(">II", png[16:24]) == (3, 1)
    assert list(zlib.decompressobj().decompress(png.partition(b"IDAT")[2])) == [0, 0, 51, 255]


def test_calibration_compares_stated_with_observed():
    stated = np.repeat([0.2, 0.9], 10)
    labels = np.array([1] * 5 + [0] * 5 + [1] * 8 + [0] * 2)
    plots = of_classes(np.stack([stated, 1 - stated]), 1 - labels, ["ill", "well"], Decision(positive=0))
    assert all("“ill”" in plot.caption for plot in plots[1:])
    curve = plots[1].series[1]
    np.testing.assert_allclose([curve.x, curve.y], [[0.2, 0.9], [0.5, 0.8]])
    np.testing.assert_allclose(curve.interval, [[0.2366, 0.4902], [0.7634, 0.9433]], atol=1e-4)


def test_of_many_classes_the_commonest_are_shown_and_mistakes_are_listed():
    labels = np.array([*range(150), 149, 149])
    said = np.where(labels == 149, 7, labels)
    confusion, *_, mistakes = of_classes(np.eye(150)[:, said], labels, [f"c{k}" for k in range(150)])
    assert (len(confusion.rows), confusion.rows[-1]) == (100, "c149")
    assert mistakes.rows == [["c149", "c7", 3]]


def test_a_sample_of_residuals_keeps_the_worst():
    truth = np.random.default_rng(0).normal(size=(1, 5000))
    truth[0, 1234] = 50
    rows = of_values(np.ones_like(truth), truth, ["y"])[2]
    assert (rows.shows_rows, len(rows.series[1].y), rows.series[1].y.max()) == (True, 500, 50)


def test_a_point_stands_for_five_rows_at_least():
    predicted = np.array([[1.0] * 3 + [2.0] * 3 + [3.0] * 5 + [4.0, 5, 6, 7, 8, 9]])
    truth = predicted + np.arange(17) ** 2
    dots = of_values(predicted, truth, ["y"])[0].series[1]
    parts = np.split(truth[0], [6, 11])
    np.testing.assert_allclose([dots.x, dots.y], [[1.5, 3, 6.5], [part.mean() for part in parts]])
    chance, labels = predicted[0] / 10, np.arange(17) % 2
    roc = of_classes(np.stack([1 - chance, chance]), labels, ["no", "yes"])[2].series[1]
    np.testing.assert_allclose(roc.x * 9 + roc.y * 8, [0, 5, 11, 17])


def test_a_heatmap_has_its_key_and_an_axis_its_own_ticks():
    shifts = Heatmap("", "", "", ["a"], ["b"], np.eye(1), np.eye(1), ("falls", "rises"))
    assert plot_json(shifts)["views"][0]["data"][0]["colorbar"]["ticktext"] == ["falls: -1", "0", "rises: 1"]
    flag = Chart("", Axis("flag", ticks=[0, 1]), Axis("y"), [Series("", [0, 1], [3, 4])])
    assert plot_json(flag)["views"][0]["layout"]["xaxis"]["tickvals"] == [0, 1]


def test_the_median_of_a_race_leaves_out_the_lower_rungs():
    history = pd.DataFrame({"generation": [1, 2], "best": 5.0, "median": 1.0, "diversity": 1, "diverged": 0})
    trials = [Trial({}, "{}", *each, generation=g) for g in (1, 2) for each in [(1, 0.3), (5, 1), (5 + g, 1)]]
    assert progress(history, trials)[0].series[1].y.tolist() == [5.5, 6]


def test_the_lineage_holds_the_winners_ancestors_and_what_changed():
    bred = [(1, 1, (), 1), (2, 2, (), 1), (9, 9, (), 1), (2, 3, (1, 2), 2), (4, 3, (4,), 3)]
    trials = [
        Trial(None, json.dumps({"a": a, "b": b}), 1 / number, 1, number, generation, parents)
        for number, (a, b, parents, generation) in enumerate(bred, 1)
    ]
    best = Found(genome={"a": 4, "b": 3}, fitness=0.2, size=0, description={})
    chart, table = lineage(best, trials)
    assert [series.notes for series in chart.series[:2]] == [["trial 5"], ["trial 4", "trial 1", "trial 2"]]
    assert [(row[0], row[-1]) for row in table.rows] == [(2, []), (4, ["b: 2 → 3"]), (5, ["a: 2 → 4"])]
    assert lineage(best.model_copy(update={"genome": {"a": 9, "b": 9}}), trials) == []


def test_infinity_leaves_a_gap():
    line = Series("", [1, 2, 3, 4], [10, 20, np.inf, 40])
    [trace] = plot_json(Chart("", Axis("x", "count"), Axis("y"), [line]))["views"][0]["data"]
    assert (trace["y"], trace["mode"]) == ([10, 20, None, 40], "lines+markers")


@pytest.mark.parametrize(
    "values", [[1e-12, 3e-12], [0.1, 1e38], [1e9, 1e9 + 7], [3.0001e-4, 3.00012e-4], [0.9999991, 0.9999994]]
)
def test_rounding_keeps_values_apart(values):
    low, high = numbers(values)
    assert high - low == pytest.approx(values[1] - values[0], rel=0.01)
