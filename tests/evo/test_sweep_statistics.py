"""A sweep's tests, ranks, diagrams and LaTeX, on made-up scores."""

from itertools import product
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import friedmanchisquare

from evo.sweep.figures import diagram_latex, diagram_svg, to_latex
from evo.sweep.statistics import compare, critical_difference, holm, mean_ranks
from evo.sweep.summary import critical_differences, summarise


def cells(score, methods="ab", datasets=6, repetitions=1, measure="error"):
    keys = product(range(datasets), [0, 0.1], methods, range(repetitions))
    rows = [
        (f"d{d}", missing, m, r, "finished", f"{d} {missing} {r}", score(d, m)) for d, missing, m, r in keys
    ]
    return pd.DataFrame(
        rows, columns=["dataset", "missing", "method", "repetition", "status", "split", measure]
    )


def test_the_paired_test_against_all_sign_flips():
    gaps = np.array([1.0, -2, 3, 4, 5, 6, -7, 8])
    sums = np.array([np.abs(gaps) @ signs for signs in product([-1, 1], repeat=8)])
    [comparison] = compare(pd.DataFrame({"a": [*gaps, 0, np.nan], "b": 0.0}))
    assert comparison.p == pytest.approx(np.mean(np.abs(sums) >= abs(gaps.sum())))
    assert (comparison.wins, comparison.ties, comparison.losses) == (2, 1, 6)


def test_holm_and_ranks_by_hand():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert mean_ranks(pd.DataFrame({"a": [1, 1, 5], "b": [2, 1, np.nan]})).tolist() == [1.25, 1.75]


def test_a_data_set_counts_once_however_often_it_is_repeated():
    def tests(**sizes):
        return summarise(cells(lambda d, m: 1 + d + (m == "b") * (d + 1) / 10, **sizes), None)[1]

    assert (
        tests(repetitions=1).rows == tests(repetitions=20).rows == [["a", "b", "6 / 0 / 0", "0.031", "0.031"]]
    )
    alone = tests(datasets=1, repetitions=20)
    assert alone.rows == [["a", "b", "1 / 0 / 0", "", ""]] and "A test needs 2 data sets" in alone.caption


def test_the_units_of_a_target_do_not_weigh_in_a_test():
    def tests(unit):
        gains = [-0.01, 0.1, 0.2, 0.3, 0.4, 0.5]
        table = cells(lambda d, m: (1 + (m == "b") * gains[d]) * (unit if d == 0 else 1), measure="rmse")
        return summarise(table, None)[1].rows

    assert tests(1) == tests(1e6) == [["a", "b", "5 / 0 / 1", "0.062", "0.062"]]


@pytest.mark.parametrize("split", ["other", None])
def test_one_unmatched_cell_keeps_a_method_out_of_tests_and_ranks(split):
    table = cells(lambda d, m: "abc".index(m) + d, "abc")
    table.loc[0, "split"] = split
    means, tests = summarise(table, None)
    assert [row[:3] for row in tests.rows] == [
        ["b", "c", "6 / 0 / 0"],
        ["a", "b", "not paired"],
        ["a", "c", "not paired"],
    ]
    assert tests.rows[0][3:] == ["0.031", "0.031"] and tests.rows[1][3:] == ["", ""]
    assert means.rows[-1] == ["mean rank", "", "", "1.00", "2.00"] and {c for _, c in means.marked} == {3}
    assert critical_differences(table, None)[0].methods == ["b", "c"]


def test_a_failed_cell_takes_its_partner_out_of_the_test():
    table = cells(lambda d, m: 1.0 + (m == "b"), datasets=2)
    table.loc[[0, 1], "error"] = [100, np.nan]
    assert summarise(table, None)[1].rows[0][2] == "2 / 0 / 0"


def test_a_measure_of_which_more_is_better_is_ranked_and_marked_that_way():
    table = cells(lambda d, m: 0.9 if m == "good" else 0.2, ["poor", "good"], datasets=2, measure="hits")
    means, tests = summarise(table, None, maximised={"hits"})
    assert means.rows[-1] == ["mean rank", "", "2.00", "1.00"]
    assert tests.rows[0][:3] == ["poor", "good", "0 / 0 / 2"]
    assert means.marked == {(row, 3) for row in range(6)}
    assert critical_differences(table, None, {"hits"})[0].methods == ["good", "poor"]


@pytest.mark.parametrize(("measure", "verdict"), [("f1", "not paired"), ("auc", "0 / 0 / 2")])
def test_a_score_of_one_class_is_not_paired_with_that_of_the_other(measure, verdict):
    table = cells(lambda d, m: 0.9 if m == "b" else 0.2, datasets=2, measure=measure)
    assert summarise(table.assign(positive=table["method"]), None)[1].rows[0][2] == verdict


def test_scores_on_later_rows_and_costs_stand_beside_the_random_split():
    table = cells(lambda d, m: 1.0 + (m == "b"), datasets=1, measure="rmse")
    costs = {"cpu_seconds": table["rmse"] * 30, "predict_seconds_per_row": 2e-5, "model_bytes": 4000}
    _, _, later, cost = summarise(table.assign(**{"later.rmse": 9 / table["rmse"]}, **costs), None)
    assert (later.title, later.rows[-1]) == ("Test rmse on later rows", ["mean rank", "", "2.00", "1.00"])
    assert cost.rows[1] == ["d0", "b", "2.00", "60.0", "20.0", "4.00"]


def test_the_critical_difference_against_demsars_table_and_scipy():
    noise = np.random.default_rng(0).normal(size=(14, 4))
    scores = pd.DataFrame(np.round(noise + np.array([3, 0, 1, 2])), columns=list("dabc"))
    diagram = critical_difference(scores, "error")
    assert diagram.difference == pytest.approx(2.569 * np.sqrt(4 * 5 / (6 * 14)), abs=1e-3)  # his Table 5
    assert diagram.p == pytest.approx(friedmanchisquare(*scores.T.to_numpy()).pvalue)
    assert diagram.methods == list("abcd") and len(diagram.groups) > 1
    for i, j in zip(*np.triu_indices(4, 1), strict=True):
        is_joined = any(first <= i and j <= last for first, last in diagram.groups)
        assert is_joined == (diagram.ranks[j] - diagram.ranks[i] < diagram.difference)
    assert critical_difference(scores * 0, "error").groups == [(0, 3)]


def test_names_stay_text_in_latex_and_svg():
    name, measure = "k_nn--2", r"\input{x} & 5% <b>$"
    table = cells(lambda d, m: d - 1.0 * (m == name), [name, "b"], datasets=2, measure=measure)
    [diagram], latex = critical_differences(table, None), to_latex(summarise(table, None))
    for text in (latex, diagram_latex(diagram)):
        assert r"k\_nn-{}-2" in text and r"\input" not in text
        assert r"\textbackslash{}input\{x\} \& 5\% \textless{}b\textgreater{}\$" in text
    assert r"d0 & 10\% & \textbf{$-$1.00} & 0 \\" in latex
    texts = [element.text for element in ElementTree.fromstring(diagram_svg(diagram))]
    assert f"{name} (1.00)" in texts and f"Mean rank by test {measure}" in texts
