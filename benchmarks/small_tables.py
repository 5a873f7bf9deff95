"""The default preset against what people use today, on paired splits with blanked cells.

    python benchmarks/accuracy.py --data FOLDER --out scores.jsonl [--splits N]

Scores are added to the file as they come, and a second call goes on where the first stopped.
"""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

sys.path.insert(0, str(Path(__file__).absolute().parents[1]))  # so that it runs as a script

from benchmarks.common import in_processes, parser, publish
from benchmarks.rivals import RIVALS, Contest, quieten
from benchmarks.tables import PAPER_TABLES, TABLES, config_for
from evo import RunConfig
from evo.config import task_of
from evo.running import run_in_memory
from evo.sweep.statistics import compare, mean_ranks
from evo.sweep.summary import Section, compare_methods
from evo_core.data.preparation import split_table
from evo_core.evaluation.metrics import FOR_CLASSES, FOR_VALUES

RATES = (0.0, 0.1, 0.3)
OURS: dict[str, dict[str, Any]] = {
    "evo": {},
    "random": {"search": {"method": "random"}},
    "forward only": {"model": {"structure": "forward"}},
}
KEYS = ["dataset", "missing", "repetition"]


@dataclass(frozen=True)
class Trial:
    dataset: str
    missing: float
    repetition: int
    with_rivals: bool


def trials(splits: int, target_splits: int) -> Iterator[Trial]:
    """Everything on `splits` splits, and evo alone on more of them for the paper's rows."""
    for repetition in range(max(splits, target_splits)):
        for missing in RATES:
            for table in TABLES:
                if repetition < splits or (repetition < target_splits and is_papers(table, missing)):
                    yield Trial(table, missing, repetition, with_rivals=repetition < splits)


def is_papers(table: str, missing: float) -> bool:
    return (table in PAPER_TABLES and missing <= 0.1) or (table, missing) == ("wiering", 0)


def play(job: tuple[Path, Trial]) -> list[dict[str, Any]]:
    folder, trial = job
    quieten()
    seed = trial.repetition * len(RATES) + RATES.index(trial.missing)  # another split at each rate
    rows = []
    for method in OURS if trial.with_rivals else ["evo"]:
        config, started = (
            config_for(folder, trial.dataset, trial.missing, seed, **OURS[method]),
            time.process_time(),
        )
        _, result, _ = run_in_memory(config, None)
        facts = {"seconds": time.process_time() - started, "evaluations": result.evaluations}
        rows.append(
            {"method": method, **facts, **result.test, "direction": result.best.description["direction"]}
        )
        if method == "evo":
            rows.append({"method": "best network", **result.details["best_network"]})
    if trial.with_rivals:
        contest, truth = contest_for(config)
        contest = replace(contest, seconds=rows[0]["seconds"])
        for method, rival in RIVALS.items():
            started = time.process_time()
            predicted, measures = rival(contest), FOR_CLASSES if contest.classes else FOR_VALUES
            scores = {name: measure(predicted, truth) for name, measure in measures.items()}
            rows.append({"method": method, "seconds": time.process_time() - started, **scores})
    return [asdict(trial) | row for row in rows]


def contest_for(config: RunConfig) -> tuple[Contest, Any]:
    """The same rows and holes as our run has, and the test rows' truth."""
    table, parts = split_table(task_of(config))
    features, classes = len(table.schema.features), len(table.schema.targets[0].categories)
    x, y = (
        table.values[:, :features],
        table.values[:, features].astype(int) if classes else table.values[:, features:],
    )
    is_category = [column.kind == "categorical" for column in table.schema.features]
    contest = Contest(x[parts.train], y[parts.train], x[parts.validation], is_category, classes, config.seed)
    return contest, y[parts.validation].T


def summarise(scores: pd.DataFrame) -> list[Section]:
    scores = scores.assign(
        loss=scores["log_loss"].fillna(scores["rmse"]), miss=scores["error"].fillna(scores["rmse"])
    )
    full = scores[scores["with_rivals"]]
    field = full[full["method"].isin(["evo", "random", *RIVALS])]
    sections, ranks = [], []
    for measure in ("error", "log_loss", "rmse"):
        part = field.dropna(subset=measure)
        sections += compare_methods(part, measure)
        by_method = mean_ranks(part.pivot_table(measure, KEYS[:2], "method", sort=False))
        ranks.append([measure, *(f"{rank:.2f}" for rank in by_method)])
    ranks.append(
        ["mean CPU seconds", *(f"{s:.1f}" for s in field.groupby("method", sort=False)["seconds"].mean())]
    )
    sections.append(Section("Mean ranks", ["", *by_method.index], ranks))

    pairs = []
    for other in ("random", "forward only", "best network"):
        for measure, label in (("loss", "log loss or RMSE"), ("miss", "error or RMSE")):
            both = full.pivot_table(measure, KEYS, "method")[["evo", other]] + 1e-9
            relative = both.div(both.mean(axis=1), axis=0)  # so that no table counts for more by its units
            [c], gain = compare(relative), (relative[other] - relative["evo"]).mean()
            pairs.append([other, label, f"{c.wins} / {c.ties} / {c.losses}", f"{gain:+.1%}", f"{c.p:.2g}"])
    header = ["evo against", "on", "wins / ties / losses", "mean gain", "p (Wilcoxon)"]
    winners = full[full["method"] == "evo"]["direction"].value_counts()
    caption = (
        "The best genome was " + ", ".join(f"{name} {count} times" for name, count in winners.items()) + "."
    )
    sections.append(Section("What each part adds", header, pairs, caption))

    papers = scores[[is_papers(*row) for row in zip(scores["dataset"], scores["missing"], strict=True)]]
    for measure in ("error", "rmse"):
        [section] = compare_methods(papers[papers["method"] == "evo"].dropna(subset=measure), measure)
        sections.append(replace(section, title=f"The paper's problems: test {measure}"))
    return sections


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument(
        "--out", type=Path, default=Path("runs/accuracy.jsonl"), help="where the scores gather"
    )
    options.add_argument("--splits", type=int, default=1, help="for each table and missing rate")
    options.add_argument("--paper-splits", type=int, default=10, help="for evo alone on the paper's problems")
    options.add_argument("--processes", type=int, default=2)
    given = options.parse_args()

    given.out.parent.mkdir(parents=True, exist_ok=True)
    given.out.touch()
    done = {
        Trial(*(row[key] for key in [*KEYS, "with_rivals"]))
        for row in map(json.loads, given.out.read_text().splitlines())
    }
    jobs = [(given.data, trial) for trial in trials(given.splits, given.paper_splits) if trial not in done]
    for rows in in_processes(play, jobs, given.processes):
        with given.out.open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    scores = pd.read_json(given.out, lines=True, precise_float=True)
    publish(
        summarise(
            scores.sort_values("with_rivals", kind="stable", ascending=False).drop_duplicates(
                [*KEYS, "method"]
            )
        )
    )


if __name__ == "__main__":
    main()
