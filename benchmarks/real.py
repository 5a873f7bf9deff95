"""The default settings against a hand-built pipeline and AutoGluon, on tables with text, IDs or many rows.

    python -m benchmarks.real --data FOLDER [--only NAME ...] [--out FILE]

Results gather in real.csv, and what it holds is not run again: give another --out to measure afresh.
The rivals' results come from `benchmarks.real_rivals`.
"""

import time
import warnings
from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from benchmarks import real_rivals
from benchmarks.common import in_processes, parser, publish
from benchmarks.real_tables import ROWS, SPLITS, append, is_stored, load, stored
from evo import CausalNetClassifier, CausalNetRegressor
from evo.sweep.summary import Section


def run(job: tuple[Path, str, int]) -> tuple[object, ...]:
    """As for the rivals, the time is that of fitting and of predicting the test rows."""
    folder, table, seed = job
    split, started = load(folder, table, seed), time.process_time()
    model = (CausalNetClassifier if split.has_classes else CausalNetRegressor)(random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(split.x, split.y)
        predicted = (
            model.predict_proba(split.x_test)[:, 1] if split.has_classes else model.predict(split.x_test)
        )
    return table, seed, "evo", time.process_time() - started, split.loss(predicted)


def comparison(ours: pd.DataFrame, theirs: pd.DataFrame, rival: str) -> Section:
    """Means over the splits on which both ran."""
    both = ours.merge(theirs, on=["table", "split"], suffixes=("", "_rival"))
    means = both.groupby("table")[["loss", "seconds", "loss_rival", "seconds_rival"]].mean()
    means = means.reindex([table for table in ROWS if table in means.index])
    ratios = means["loss"] / means["loss_rival"]
    rows = [
        [table, f"{a:.4f} ({a_seconds:.0f})", f"{b:.4f} ({b_seconds:.0f})", f"{a / b:.3f}"]
        for table, a, a_seconds, b, b_seconds in means.itertuples()
    ]
    caption = f"Ahead on {(ratios < 1).sum()} of {len(ratios)}; geometric mean {gmean(ratios):.3f}."
    return Section(
        f"Test loss (CPU seconds) against {rival}", ["table", "evo", rival, "ratio"], rows, caption
    )


def summarise(ours: pd.DataFrame, rivals: pd.DataFrame) -> list[Section]:
    """AutoGluon counts with the best of its presets on each table."""
    is_hand_built = rivals["method"] == "hand-built"
    autogluon = rivals[~is_hand_built].sort_values("loss").drop_duplicates(["table", "split"])
    return [comparison(ours, rivals[is_hand_built], "hand-built"), comparison(ours, autogluon, "AutoGluon")]


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument("--only", nargs="*", choices=ROWS, default=ROWS, help="none just prints the results")
    options.add_argument("--splits", type=int, default=3, help="at most, of a table below 30,000 rows")
    options.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".csv"))
    options.add_argument("--processes", type=int, default=2)
    given = options.parse_args()

    wanted = [(table, seed) for table, seed in SPLITS if table in given.only and seed < given.splits]
    jobs = [(given.data, *each) for each in wanted if not is_stored(given.out, *each, "evo")]
    for row in in_processes(run, jobs, given.processes):
        append(given.out, *row)
    publish(summarise(stored(given.out), stored(real_rivals.RESULTS)))


if __name__ == "__main__":
    main()
