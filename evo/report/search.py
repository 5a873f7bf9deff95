"""How a search went, for any family, generation by generation: its loss and its diversity."""

import numpy as np
import pandas as pd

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


def progress(history: pd.DataFrame) -> list[Plot]:
    """Return the loss, the diversity and any diverged genomes, in that order."""
    if history.empty:
        return []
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
                Series("median of the generation", last["generation"], usual["median"]),
            ],
            caption="Lower is better. A family measures it without the test rows." + note,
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
