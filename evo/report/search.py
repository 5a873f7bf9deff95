"""How a search went, for any family: fitness, diversity, the Pareto front and the best genome."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evo.result import Found
from evo_core.plots import Axis, Chart, Facts, Plot, Series, Table
from evo_core.types import Indices

MOST_STEPS = 200  # of a curve
GENERATION = Axis("generation", "count")


def in_steps(history: pd.DataFrame) -> tuple[Indices, str]:
    """A group for each generation, so that a long run's curves stay legible; and a word on that."""
    size = -(-len(history) // MOST_STEPS)
    note = f" Each point stands for {size:,} generations." if size > 1 else ""
    return -(-np.arange(len(history)) // size), note  # the first, random generation stays by itself


def progress(history: pd.DataFrame) -> list[Plot]:
    if history.empty:
        return []
    if len(history) == 1:
        names = {"best": "best fitness", "median": "median", "diversity": "diversity", "diverged": "diverged"}
        return [Facts("One generation", [(label, history[name].item()) for name, label in names.items()])]
    groups, note = in_steps(history)
    steps = history.groupby(groups)
    usual, last = steps.median(), steps.last()
    plots: list[Plot] = [
        Chart(
            "Fitness",
            GENERATION,
            Axis("fitness", "magnitude"),
            [
                Series("best so far", last["generation"], last["best"]),
                Series("median of the generation", last["generation"], usual["median"]),
            ],
            caption="Lower is better. It is measured without the test rows." + note,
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


def genes(best: Found) -> Facts:
    """What is too long for a line, such as a role for each column, is for the family to plot."""
    facts = [
        (name.replace("_", " "), value if isinstance(value, float) else str(value))
        for name, value in (best.genome | best.description).items()
        if not isinstance(value, dict) and 0 < len(str(value)) <= 60
    ]
    return Facts("The best genome", [("fitness", best.fitness), *facts])


def pareto(front: Sequence[Found], objective: str) -> list[Plot]:
    if not front:
        return []
    sizes, fitness = [found.size for found in front], [found.fitness for found in front]
    return [
        Chart(
            f"Fitness against {objective}",
            Axis(objective, "count"),
            Axis("fitness", "magnitude"),
            [Series("", sizes, fitness)],
            caption="No genome that was tried beats one of these in both respects.",
        ),
        Table("The front", [objective, "fitness"], list(zip(sizes, fitness, strict=True))),
    ]
