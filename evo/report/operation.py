"""What depended on time and machines: throughput, and the faults survived."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from evo.report.privacy import without_paths
from evo.report.search import GENERATION, in_steps
from evo_core.plots import Axis, Chart, Facts, Plot, Series, Table

Events = Sequence[Mapping[str, Any]]
FAULTS = {
    "worker_lost": "workers lost",
    "worker_hung": "workers that hung",
    "item_failed": "genomes given up",
}
MOST_EVENTS = 50


def throughput(history: pd.DataFrame, events: Events) -> list[Plot]:
    # A generation that was done again after a crash counts once, with its last time.
    seconds = {event["generation"]: event["seconds"] for event in events if event["kind"] == "generation"}
    before = history["evaluations"].rename(lambda generation: generation + 1)  # unknown after a lost row
    trained = history["evaluations"] - before.reindex(history.index).mask(history.index == 1, 0)
    timed = (
        history.assign(trained=trained, seconds=pd.Series(seconds, dtype=float)).query("seconds > 0").dropna()
    )
    if timed.empty:
        return []
    genomes, total = timed["trained"].sum(), timed["seconds"].sum()
    if len(timed) == 1:
        return [Facts("Throughput", [("genomes trained", genomes), ("time", _duration(total))])]
    groups, note = in_steps(timed)
    sums = timed.groupby(groups).agg({"generation": "last", "trained": "sum", "seconds": "sum"})
    chart = Chart(
        "Throughput",
        GENERATION,
        Axis("genomes a second", includes=[0]),
        [Series("", sums["generation"], sums["trained"] / sums["seconds"])],
        caption=f"{genomes:,.0f} genomes in {_duration(total)} of search: {genomes / total:,.1f} a second. "
        "Repeated genomes come from a cache and do not count." + note,
    )
    return [chart]


def faults(events: Events) -> list[Plot]:
    kinds = Counter(event["kind"] for event in events)
    counts: list[tuple[str, int]] = [(label, kinds[kind]) for kind, label in FAULTS.items()]
    if kinds["started"]:
        counts.append(("times resumed", kinds["started"] - 1))
    plots: list[Plot] = [Facts("Faults survived", counts)]
    if told := [event for event in events if "message" in event]:
        rows = [
            [f"{datetime.fromtimestamp(event['time'], UTC):%Y-%m-%d %H:%M:%S}", _gist(event["message"])]
            for event in told[-MOST_EVENTS:]
        ]
        caption = f"The last {len(rows)} of {len(told):,}." if len(rows) < len(told) else ""
        plots.append(Table("Events", ["time (UTC)", "event"], rows, caption=caption))
    return plots


def _gist(message: str) -> str:
    line = without_paths(message).strip().partition("\n")[0]
    return line if len(line) <= 400 else f"{line[:200]} … {line[-200:]}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
