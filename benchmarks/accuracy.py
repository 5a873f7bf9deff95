"""The default preset against boosting, RealMLP and AutoGluon, on 14 tables of 3,000 to 46,000 rows.

    python -m benchmarks.accuracy --data FOLDER [--only RUN ...] [--out FILE] [--plot FILE]

Results gather in accuracy.csv, and what it holds is not run again: give another --out to measure afresh.
The rivals' results come from `benchmarks.accuracy_rivals`.
"""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean, wilcoxon

from benchmarks import accuracy_rivals
from benchmarks.accuracy_tables import COVERAGE, SIX, TABLES, Split, append, load, stored
from benchmarks.common import in_processes, parser, publish
from evo import CausalNetClassifier, CausalNetRegressor
from evo.sweep.summary import Section

RUNS: dict[str, tuple[dict[str, Any], tuple[str, ...]]] = {
    "effort 1": ({}, TABLES),
    "with rows": ({"settings": {"model.neighbours": "rows"}}, SIX),
    "effort 0.1": ({"effort": 0.1}, SIX),
    "effort 10": ({"effort": 10}, SIX),
    "random search 10": ({"effort": 10, "settings": {"search.method": "random"}}, SIX),
}
TIMED = ("AutoGluon", "tuned LightGBM")  # the rivals that report at several times


def measure(split: Split, **parameters: Any) -> dict[str, float]:
    """The CPU time of a fit, its test loss, and its sets or intervals."""
    model = (CausalNetClassifier if split.classes else CausalNetRegressor)(random_state=0, **parameters)
    with warnings.catch_warnings(action="ignore"):
        started = time.process_time()
        model.fit(split.x, split.y)
        seconds = time.process_time() - started
        loss = split.loss((model.predict_proba if split.classes else model.predict)(split.x_test))
        coverage, width = uncertainty(model, split)
    return {"seconds": seconds, "loss": loss, "coverage": coverage, "width": width}


def uncertainty(model: Any, split: Split) -> tuple[float, float]:
    """The coverage of the test rows' sets or intervals, and their mean size."""
    if split.classes:
        sets = model.predict_set(split.x_test, COVERAGE)
        return sets[np.arange(len(sets)), split.y_test].mean(), sets.sum(axis=1).mean()
    low, high = model.predict_interval(split.x_test, COVERAGE).T
    return split.y_test.between(low, high).mean(), np.mean(high - low)


def run(job: tuple[Path, str, str]) -> dict[str, object]:
    folder, table, method = job
    return {"table": table, "method": method, **measure(load(folder, table), **RUNS[method][0])}


def relative(results: pd.DataFrame) -> pd.DataFrame:
    """With each loss as a ratio to that of one LightGBM fit."""
    reference = results[results["method"] == "LightGBM"].set_index("table")["loss"]
    return results.assign(ratio=results["loss"] / results["table"].map(reference))


def given_time(results: pd.DataFrame, rival: str, seconds: pd.Series) -> pd.DataFrame:
    """On each table, a rival's report that is nearest to so many seconds."""
    reports = results[(results["method"] == rival) & results["table"].isin(seconds.dropna().index)]
    gaps = np.log(reports["seconds"] / reports["table"].map(seconds)).abs()
    return reports.loc[gaps.groupby(reports["table"]).idxmin()].set_index("table")


def comparison(title: str, ratios: pd.DataFrame, seconds: pd.DataFrame, ours: str) -> Section:
    """Each table counts once in the test."""
    ratios = ratios[ratios[ours].notna()].dropna(axis=1)
    others = ratios.drop(columns=ours)
    rows = [[table, *(f"{ratio:.3f}" for ratio in row)] for table, row in ratios.iterrows()]
    rows.append(["geometric mean", *(f"{mean:.3f}" for mean in gmean(ratios))])
    spent = seconds.reindex_like(ratios).median()
    rows.append(["median CPU seconds", *(f"{each:.0f}" for each in spent)])
    gaps = {name: np.log(ratios[ours] / theirs) for name, theirs in others.items()}
    verdicts = [f"{name} on {(gap < 0).sum()} (p = {wilcoxon(gap).pvalue:.2g})" for name, gap in gaps.items()]
    caption = f"Of {len(ratios)} tables, {ours} beats {', '.join(verdicts)}; Wilcoxon's test."
    return Section(title, ["table", *ratios], rows, caption)


def summarise(results: pd.DataFrame) -> list[Section]:
    single = results[~results["method"].isin(TIMED)]
    ratios, seconds = (single.pivot(index="table", columns="method", values=v) for v in ("ratio", "seconds"))
    first = ratios.reindex(columns=["effort 1", "LightGBM", "CatBoost"])
    sections = [comparison("Test loss over one LightGBM fit's", first, seconds, "effort 1")]
    beside = {"effort 1": ("effort 0.1", "with rows"), "effort 10": ("effort 1", "random search 10")}
    for ours in (name for name in beside if name in ratios):
        for rival in TIMED:
            reports = given_time(results, rival, seconds[ours])
            ratios[rival], seconds[rival] = reports["ratio"], reports["seconds"]
        six = ratios.reindex(index=SIX, columns=[ours, *beside[ours], *TIMED, "RealMLP"])
        sections.append(comparison(f"For as long as {ours}", six, seconds, ours))
    return sections


def plot(results: pd.DataFrame, path: Path) -> None:
    """Geometric means over the six tables on which everything ran."""
    from matplotlib import pyplot

    six = results[results["table"].isin(SIX)]
    six = six.assign(report=six.groupby(["method", "table"]).cumcount())
    means = six.groupby(["method", "report"])[["seconds", "ratio"]].agg(gmean).reset_index("report")
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "evo", "font.size": 11})
    figure, axes = pyplot.subplots(figsize=(7.5, 4), layout="constrained")
    efforts = means.filter(like="effort", axis=0).sort_values("seconds")
    lines = {
        "evo": (efforts, "o-", "#0b62c4"),
        "evo with random search": (means.filter(like="random", axis=0), "x", "#6aa6e8"),
        "AutoGluon": (means.loc["AutoGluon"], ".-", "#2a8a4a"),
        "LightGBM, tuned by Optuna and bagged": (means.loc["tuned LightGBM"], ".-", "#c4620b"),
        "one fit": (means.loc[["LightGBM", "CatBoost", "RealMLP"]], "s", "#555555"),
    }
    for label, (points, style, colour) in lines.items():
        axes.plot("seconds", "ratio", style, data=points, color=colour, label=label)
    for name, point in pd.concat([efforts, lines["one fit"][0]]).iterrows():
        offset = (-52, -14) if name in efforts.index else (6, 6)
        axes.annotate(name, (point["seconds"], point["ratio"]), xytext=offset, textcoords="offset points")
    axes.set(xscale="log", xlabel="CPU seconds", ylabel="test loss over one LightGBM fit's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.12, y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument("--only", nargs="*", choices=RUNS, default=RUNS, help="none just prints the results")
    options.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options.add_argument("--plot", type=Path, help="where to draw the loss against CPU time, as SVG")
    options.add_argument("--processes", type=int, default=2)
    given = options.parse_args()

    done = set(stored(given.out)[["table", "method"]].itertuples(index=False))
    jobs = [(given.data, t, name) for name in given.only for t in RUNS[name][1] if (t, name) not in done]
    for row in in_processes(run, jobs, given.processes):
        append(given.out, row)
    results = relative(pd.concat([stored(given.out), stored(accuracy_rivals.RESULTS)], ignore_index=True))
    publish(summarise(results))
    if given.plot:
        plot(results, given.plot)


if __name__ == "__main__":
    main()
