"""How a search went, for any family, generation by generation: its loss and its diversity."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evo.search.trials import Trial
from evo_core.plots import Axis, Chart, Facts, Plot, Series
from evo_core.types import Indices

MOST_STEPS = 200  # of a curve
GENERATION = Axis("generation", "count")
LOSS = Axis("loss", "magnitude")


def in_steps(history: pd.DataFrame) -> tuple[Indices, str]:
    """A group for each generation, so that a long run's curves stay legible; and a word on that."""
    size = -(-len(history) // MOST_STEPS)
    note = f" Each point stands for {size:,} generations." if size > 1 else ""
    return -(-np.arange(len(history)) // size), note  # the first, random generation stays by itself


def progress(history: pd.DataFrame, trials: Sequence[Trial]) -> list[Plot]:
    """Return the loss, the diversity and any diverged genomes, in that order."""
    if history.empty:
        return []
    median, caption = (
        "median of the generation",
        "Lower is better. A family measures it without the test rows.",
    )
    if any(trial.budget < 1 or trial.violation for trial in trials):  # such a loss may lie below the best
        counting = [(t.generation, t.fitness) for t in trials if t.budget == 1 and t.is_feasible]
        losses = pd.DataFrame(counting, columns=["generation", "loss"], dtype=float).groupby("generation")
        history = history.assign(median=history["generation"].map(losses["loss"].median()))
        median = "median of those that could win"
        caption += " A trial can win if it had the full budget and met any constraints."
    if len(history) == 1:
        names = {"best": "best loss", "median": "median", "diversity": "diversity", "diverged": "diverged"}
        return [Facts("One generation", [(label, history[name].item()) for name, label in names.items()])]
    groups, note = in_steps(history)
    steps = history.groupby(groups)
    usual, last = steps.median(), steps.last()
    plots: list[Plot] = [
        Chart(
            "Loss by generation",
            GENERATION,
            LOSS,
            [
                Series("best so far", last["generation"], last["best"]),
                Series(median, last["generation"], usual["median"]),
            ],
            caption=caption + note,
        ),
        Chart(
            "Diversity",
            GENERATION,
            Axis("diversity", includes=[0]),
            [Series("", last["generation"], usual["diversity"])],
            caption="The chance that two genomes differ at a gene." + note,
        ),
    ]
    if diverged := int(history["diverged"].sum()):
        plots.append(
            Chart(
                "Diverged genomes",
                GENERATION,
                Axis("genomes", "count", [0]),
                [Series("", last["generation"], steps.mean()["diverged"])],
                caption=f"Members without a finite fitness, {diverged:,} in all. "
                "Where they are the majority, the median has a gap." + note,
            )
        )
    return plots
