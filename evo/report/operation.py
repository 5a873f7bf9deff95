"""What depended on time and machines: throughput, and the faults survived."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from evo.report.privacy import gist
from evo.report.search import GENERATION, LOSS, in_steps
from evo_core.plots import Axis, Chart, Facts, Plot, Series, Table

Events = Sequence[Mapping[str, Any]]
FAULTS = {
    "worker_lost": "workers lost",
    "worker_hung": "workers that hung",
    "item_failed": "genomes given up",
}
MOST_EVENTS = 50
UNITS = (("hours", 3600), ("minutes", 60), ("seconds", 1))


def loss_against_time(history: pd.DataFrame, events: Events) -> list[Plot]:
    """Return a chart of the best loss against the CPU time spent or, if that is unknown, the time."""
    for key, name in (("cpu_seconds", "CPU time"), ("seconds", "time")):
        spent = _by_generation(events, key).reindex(history.index).cumsum(skipna=False)
        if len(spent) > 1 and spent.notna().all():
            unit, seconds = next(each for each in UNITS if spent.iloc[-1] >= 2 * each[1] or each[1] == 1)
            groups, note = in_steps(history)
            last = history.assign(spent=spent / seconds).groupby(groups).last()
            notes = [f"generation {generation:,.0f}" for generation in last["generation"]]
            line = Series("", last["spent"], last["best"], "steps", notes=notes)
            caption = "The best so far, at the end of each generation. The final fit is not counted." + note
            return [
                Chart(
                    f"Loss against {name}",
                    Axis(f"{name} ({unit})", includes=[0]),
                    LOSS,
                    [line],
                    caption=caption,
                )
            ]
    return []


def _by_generation(events: Events, key: str) -> "pd.Series[float]":
    """A generation that was done again after a crash counts once, with its last time."""
    return pd.Series({e["generation"]: e.get(key) for e in events if e["kind"] == "generation"}, dtype=float)


def throughput(history: pd.DataFrame, events: Events) -> list[Plot]:
    """Return how many genomes were trained a second."""
    before = history["evaluations"].rename(lambda generation: generation + 1)  # unknown after a lost row
    trained = history["evaluations"] - before.reindex(history.index).mask(history.index == 1, 0)
    timed = (
        history.assign(trained=trained, seconds=_by_generation(events, "seconds"))
        .query("seconds > 0")
        .dropna()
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
    """Return the faults by kind, and the latest messages."""
    kinds = Counter(event["kind"] for event in events)
    counts: list[tuple[str, int]] = [(label, kinds[kind]) for kind, label in FAULTS.items()]
    if kinds["started"]:
        counts.append(("times resumed", kinds["started"] - 1))
    plots: list[Plot] = [Facts("Faults survived", counts)]
    if told := [event for event in events if "message" in event]:
        rows = [
            [f"{datetime.fromtimestamp(event['time'], UTC):%Y-%m-%d %H:%M:%S}", gist(event["message"])]
            for event in told[-MOST_EVENTS:]
        ]
        caption = f"The last {len(rows)} of {len(told):,}." if len(rows) < len(told) else ""
        plots.append(Table("Events", ["time (UTC)", "event"], rows, caption=caption))
    return plots


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
