"""The default preset against the preset `shallow` and what people use today, as a sweep over small tables.

    python -m benchmarks.small_tables --data FOLDER --out runs/small

Calls that share --out share their finished cells, whichever tables, methods and repetitions they choose.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import evo
from benchmarks.common import parser, publish
from benchmarks.tables import PAPER_TABLES, TABLES, TEST_SHARE, located
from evo.sweep.statistics import compare_gaps
from evo.sweep.summary import Section, summarise

RIVALS = ["linear", "forest", "boosting", "lightgbm", "mlp"]
METHODS: dict[str, dict[str, Any] | None] = {
    "default": {},
    "shallow": {"preset": "shallow"},
    **dict.fromkeys(RIVALS),
    "random": None,
    "forward": {"model": {"structure": "forward"}},
    **{f"effort-{effort:g}": {"search": {"effort": effort}} for effort in (0.1, 3, 10)},
}
PAPER_RATES = (0.0, 0.1)


def loss_ratios(cells: pd.DataFrame, ours: str) -> Section:
    """Our loss over each other method's. A table counts once in each row."""
    losses = cells.reindex(columns=["log_loss", "rmse"])
    cells = cells.assign(loss=losses["log_loss"].fillna(losses["rmse"]))
    scores = cells.pivot_table("loss", ["missing", "dataset", "repetition"], "method", sort=False)
    rows = []
    for other in scores.columns.drop(ours):
        means = scores[[ours, other]].dropna().groupby(level=["missing", "dataset"]).mean()
        gaps = np.log(means[ours] / means[other])
        by_rate = {f"{rate:.0%}": gaps[rate] for rate in gaps.index.unique("missing")}
        for rate, gap in (by_rate | {"all": gaps.groupby(level="dataset").mean()}).items():
            [c], worst = compare_gaps({(ours, other): gap}), f"{np.exp(gap.max()):.2f} ({gap.idxmax()})"
            rows.append(
                [other, rate, f"{np.exp(gap.mean()):.3f}", f"{c.wins} / {c.losses}", f"{c.p:.2g}", worst]
            )
    header = ["against", "missing", "ratio", "tables won / lost", "p (Wilcoxon)", "worst"]
    caption = "The geometric mean over tables of the ratio of test log loss or RMSE. Below 1, it is ahead."
    return Section(f"Loss of {ours} over that of each other method", header, rows, caption)


def papers_rows(cells: pd.DataFrame) -> list[Section]:
    """The mean error on the ten rows of the paper's Table 2, for the repetitions that have them all."""
    ten = cells[cells["dataset"].isin(PAPER_TABLES) & cells["missing"].isin(PAPER_RATES)]
    rows = []
    for method, own in ten.groupby("method", sort=False):
        errors = own.groupby("repetition")["error"]
        if len(means := errors.mean()[errors.count() == len(PAPER_TABLES) * len(PAPER_RATES)]):
            spread = f"{means.sem():.4f}" if len(means) > 1 else ""
            rows.append([str(method), str(len(means)), f"{means.mean():.4f}", spread])
    header = ["method", "splits", "mean test error", "standard error over splits"]
    return [Section("The paper's ten rows", header, rows)] if rows else []


def main() -> None:
    options, several = (
        parser(__doc__, "holds the tables, or folders of them"),
        {"nargs": "+", "metavar": "NAME"},
    )
    options.add_argument("--out", type=Path, default=Path("runs/small"), help="the sweep's folder")
    options.add_argument(
        "--tables", **several, choices=[*TABLES, "paper"], default=list(TABLES), help="`paper` is its five"
    )
    options.add_argument(
        "--methods",
        **several,
        choices=METHODS,
        default=["default", "shallow", *RIVALS],
        help=f"the first is compared with the rest; of {', '.join(METHODS)}",
    )
    options.add_argument("--missing", nargs="+", type=float, default=[*PAPER_RATES, 0.3], metavar="SHARE")
    options.add_argument("--repetitions", type=int, default=1, help="splits of each table")
    options.add_argument("--backend", choices=["local", "ray"], default="local")
    given, started = options.parse_args(), time.process_time()

    tables = [table for name in given.tables for table in (PAPER_TABLES if name == "paper" else [name])]
    config = {
        "datasets": {table: located(given.data, table) for table in tables},
        "missing": given.missing,
        "methods": {method: METHODS[method] for method in given.methods},
        "repetitions": given.repetitions,
        "base": {"split": {"test": TEST_SHARE}},
        "measure": "log_loss",
        "execution": {"backend": given.backend},
    }
    cells = evo.run_sweep(config, given.out)
    sections, finished = summarise(cells, "log_loss"), cells[cells["status"] == "finished"]
    if "error" in finished:
        sections += summarise(finished.dropna(subset="error"), "error")
    if finished["method"].nunique() > 1:
        sections.append(loss_ratios(finished, finished["method"].iloc[0]))
    publish([*sections, *papers_rows(finished)])
    print(f"This call took {time.process_time() - started:.0f} s of CPU in this process.")


if __name__ == "__main__":
    main()
