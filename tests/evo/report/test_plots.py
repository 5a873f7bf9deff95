import base64
import struct
import zlib

import numpy as np
import pytest

from evo.report import plot_json
from evo.report.plotting.style import numbers
from evo_core.families.causal.family import CausalFamily
from evo_core.plots import Axis, Chart, Edge, Graph, Heatmap, Images, Node, Series, Topic
from evo_core.tabular.prediction_plots import calibration, of_classes, of_values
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
    assert [text(title) for title in page.root.iter("h2")][:2] == ["After 3 generations", "Trials"]
    assert view(page.figure("Probable"))["data"][0]["hovertext"] == "a → b: 0.9"
    assert view(page.figure("Shifts"))["data"][0]["hovertext"] == [["heat → a: 0.5", "heat → b: -1"]]
    png = base64.b64decode(page.figure("Weights").find(".//img").get("src").split(",")[1])
    assert struct.unpack(">II", png[16:24]) == (3, 1)
    assert list(zlib.decompressobj().decompress(png.partition(b"IDAT")[2])) == [0, 0, 51, 255]


def test_calibration_compares_stated_with_observed():
    stated = np.repeat([0.2, 0.9], 10)
    labels = np.array([1] * 5 + [0] * 5 + [1] * 8 + [0] * 2)
    curve = calibration(np.stack([1 - stated, stated]), labels, ["no", "yes"]).series[1]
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
    dots = of_values(np.ones_like(truth), truth, ["y"])[1].series[1]
    assert (len(dots.y), dots.y.max()) == (500, 49)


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
