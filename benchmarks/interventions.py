"""On the Sachs data, with every second row held out: the DAG average, the evolved model and pgmpy.

python -m benchmarks.interventions --data FOLDER [--only averages pgmpy evolved]
"""

import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from benchmarks.common import find, parser, publish
from evo import RunConfig
from evo.running.start import prepare, run_in_memory
from evo.sweep.summary import Section
from evo_core.families.interventions.dag_posterior import Posterior
from evo_core.families.interventions.dataset import Study
from evo_core.families.interventions.ensemble import Tallies
from evo_core.families.interventions.family import KINDS
from evo_core.families.interventions.rows import Rows
from evo_core.families.interventions.settings import Genome
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

CONFIGS = Path(__file__).parent.parent / "configs"
SACHS = "sachs.interventional.txt"
DATA_HELP = f"holds {SACHS}"
# Test loss and log evidence from a separate implementation of the method.
REFERENCE = {
    "ignore": (6.664, -18561.462),
    "perfect": (6.039, -16157.433),
    "conditional": (5.429, -15143.040),
}
TURNS = 5
Fitted = TypeVar("Fitted")


def sachs(folder: Path, **changes: Any) -> RunConfig:
    data, execution = {"source": find(folder, SACHS)}, {"backend": "local"}
    return RunConfig.load(CONFIGS / "sachs.yaml", data=data, execution=execution, **changes)


def opened(config: RunConfig) -> tuple[Study, Rows]:
    prepared = prepare(config)
    return Study.from_bundle(prepared.search), Rows.from_arrays(prepared.test.arrays)


def averages(folder: Path) -> Section:
    dataset, test = opened(sachs(folder))
    tallies, rows = Tallies(dataset.rows, dataset.layout, dataset.seed), []
    for pooling, (loss, evidence) in REFERENCE.items():
        genome = Genome(pooling=pooling)
        posterior = Posterior.of(tallies.under(genome.pooling)[0], genome, dataset.layout.is_target)
        figures = (
            -tallies.fit(genome).log_prob(test).mean(),
            loss,
            posterior.orders.log_evidence,
            evidence,
        )
        rows.append([pooling, *(f"{figure:.3f}" for figure in figures)])
    return Section("The average over DAGs", ["pooling", "test loss", "reference", "log Z", "reference"], rows)


def evolved(folder: Path) -> Section:
    rows = []
    for name, kinds in {"all": KINDS, **{kind: [kind] for kind in KINDS}}.items():
        _, result, _ = run_in_memory(sachs(folder, model={"kind": kinds}), None)
        alone: Any = result.details["best_model"]
        figures = result.test["nll"], result.test["nll_given_targets"], alone["nll"]
        rows.append(
            [name, *(f"{x:.3f}" for x in figures), "; ".join(map(str, result.best.description.values()))]
        )
    header = ["models searched", "test loss", "given the targets", "best genome alone", "that genome"]
    return Section("Evolved", header, rows)


def as_frame(dataset: Study, rows: Rows, actions: str) -> pd.DataFrame:
    """The actions are left out, or have a column each, or share one."""
    frame = pd.DataFrame(rows.x, columns=[variable.name for variable in dataset.layout.variables])
    if actions == "one column":
        frame["do"] = rows.actions @ np.arange(1, rows.actions.shape[1] + 1)
    elif actions == "a column each":
        frame = frame.join(pd.DataFrame(rows.actions.astype(int)).add_prefix("do"))
    return frame.astype("category")


def fit_pgmpy(frame: pd.DataFrame, most_parents: int) -> Any:
    from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator
    from pgmpy.structure_score import BDeu

    into_actions = [(a, b) for a in frame for b in frame if a != b and b.startswith("do")]
    search = HillClimbSearch(
        scoring_method=BDeu(frame, equivalent_sample_size=1),
        max_indegree=most_parents,
        expert_knowledge=ExpertKnowledge(forbidden_edges=into_actions),
        return_type="dag",
        show_progress=False,
    )
    network = DiscreteBayesianNetwork(search.fit(frame).causal_graph_.edges())
    network.add_nodes_from(frame.columns)
    return network.fit(frame, DiscreteBayesianEstimator(equivalent_sample_size=1))


def pgmpy_log_prob(network: Any, frame: pd.DataFrame) -> Floats:
    """Of the measurements given the actions, which are roots."""
    logs = np.zeros(len(frame))
    for table in network.get_cpds():
        if not table.variable.startswith("do"):
            cell = tuple(frame[name].map(table.name_to_no[name]).to_numpy(int) for name in table.variables)
            logs += np.log(table.values[cell])
    return logs


def fastest(fits: Mapping[str, Callable[[], Fitted]]) -> dict[str, tuple[float, Fitted]]:
    """The best CPU time of several turns, taken in rotation."""
    best: dict[str, tuple[float, Fitted]] = {}
    for _ in range(TURNS):
        for name, fit in fits.items():
            began, fitted = time.process_time(), fit()
            seconds = time.process_time() - began
            best[name] = min(best.get(name, (np.inf, fitted)), (seconds, fitted), key=lambda turn: turn[0])
    return best


def against_pgmpy(folder: Path) -> Section:
    dataset, test = opened(sachs(folder))

    def ours(genome: Genome) -> Floats:
        return Tallies(dataset.rows, dataset.layout, dataset.seed).fit(genome).log_prob(test)

    def theirs(actions: str, most_parents: int) -> Floats:
        network = fit_pgmpy(as_frame(dataset, dataset.rows, actions), most_parents)
        return pgmpy_log_prob(network, as_frame(dataset, test, actions))

    like_pgmpy = {"prior": "flat", "max_actions": 3}
    rows = []
    for actions, pooling, more, variants in (
        ("ignored", "ignore", 0, {"as pgmpy's": like_pgmpy}),
        ("a column each", "conditional", 3, {"as pgmpy's": like_pgmpy, "defaults": {}}),
        ("one column", "independent", 1, {"as pgmpy's": like_pgmpy}),
    ):
        fits = {
            name: partial(ours, Genome(pooling=pooling, average=False, **genes))
            for name, genes in variants.items()
        }
        timed = fastest(fits | {"pgmpy": partial(theirs, actions, Genome().max_parents + more)})
        their_time, their_logs = timed.pop("pgmpy")
        for name, (our_time, our_logs) in timed.items():
            losses = (f"{-logs.mean():.3f}" for logs in (our_logs, their_logs))
            times = f"{our_time:.3f}", f"{their_time:.2f}", f"{their_time / our_time:.0f}"
            rows.append([pooling, name, actions, *losses, *times])
    header = [
        "evo's pooling",
        "evo's settings",
        "pgmpy's actions",
        "evo's loss",
        "pgmpy's loss",
        "evo's seconds",
        "pgmpy's seconds",
        "ratio",
    ]
    return Section("The best DAG against pgmpy's hill climbing", header, rows)


def main() -> None:
    parts = {"averages": averages, "pgmpy": against_pgmpy, "evolved": evolved}
    options = parser(__doc__, DATA_HELP)
    options.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = options.parse_args()
    warnings.filterwarnings("ignore", module="pgmpy")
    with one_blas_thread():
        publish([parts[name](given.data) for name in given.only])


if __name__ == "__main__":
    main()
