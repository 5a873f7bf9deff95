"""A search trial by trial, for any family: the losses, the genes against them, and the Pareto front."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal

import numpy as np
from pydantic_core import to_json

from evo.report.genes import LEAST_EXPLAINED, LEAST_TRIALS, MOST_GENES, Gene, importances, varied_genes
from evo.report.privacy import gist
from evo.report.search import LOSS
from evo.search.result import Found
from evo.search.trials import Trial
from evo_core.errors import counted
from evo_core.plots import Axis, Bars, Cell, Chart, Choice, Plot, Series, Table

MOST_DOTS = 1000  # in a chart, and for the forest
MOST_GENE_DOTS = 300
MOST_BARS, MOST_GENE_CHARTS, MOST_CAUSES, MOST_SCORES = 12, 30, 20, 5


def losses(trials: Sequence[Trial]) -> list[Plot]:
    """Return a chart of each trial's loss, with the best so far."""
    if not trials:
        return []
    records: list[Trial] = []
    for trial in trials:
        if trial.budget == 1 and trial.is_feasible and (not records or trial.fitness < records[-1].fitness):
            records.append(trial)
    shown, note = _legible(trials, MOST_DOTS)
    ends = [(trial.number, trial.fitness) for trial in _thinned(records, MOST_DOTS)]
    ends += [(trials[-1].number, loss) for _, loss in ends[-1:]]
    series = [Series("best so far", [x for x, _ in ends], [y for _, y in ends], "steps")]
    for name, some in by_budget(shown, "trials").items():
        series.append(Series(name, [t.number for t in some], [t.fitness for t in some], "dots"))
    caption = "The loss is a trial's fitness: lower is better."
    if any(trial.budget < 1 for trial in shown):
        caption += " Losses compare only at one budget, and only the full one counts for the best."
    if failed := sum(not trial.is_finite for trial in trials):
        caption += f" {failed:,} of {counted(len(trials), 'trial')} failed or diverged."
    return [Chart("Loss over the search", Axis("trial", "count"), LOSS, series, caption=caption + note)]


def by_budget(trials: Sequence[Trial], name: str) -> dict[str, list[Trial]]:
    """Return the trials in groups whose losses compare, by a label for each."""
    groups: dict[str, list[Trial]] = {}
    is_raced = any(trial.budget < 1 for trial in trials)
    for trial in sorted(trials, key=lambda trial: -trial.budget):
        label = f"at {trial.budget:.0%} of the budget" if is_raced else name
        groups.setdefault("past a constraint" if trial.violation else label, []).append(trial)
    return groups


def gene_plots(trials: Sequence[Trial]) -> list[Plot]:
    """Return which genes mattered, and each gene against the loss."""
    if not trials:
        return []
    # Budgets do not compare. The commonest is a race's first, at which nothing has been weeded out yet.
    budget, _ = max(Counter(trial.budget for trial in trials).items(), key=lambda each: each[::-1])
    is_raced = any(trial.budget < 1 for trial in trials)
    trials = _thinned([trial for trial in trials if trial.budget == budget], MOST_DOTS)
    if not (genes := varied_genes(trials)) or not any(trial.is_finite for trial in trials):
        return []
    which = counted(len(trials), "trial") + f" at {budget:.0%} of the budget" * is_raced
    genes.sort(key=lambda gene: bool(gene.axis.categories))  # where none stands out, numbers come first
    mattered, genes, why_not = _mattered(genes, trials, which)
    shown, note = _legible(trials, MOST_GENE_DOTS)
    numbers = {trial.number for trial in shown}
    places = [at for at, trial in enumerate(trials) if trial.number in numbers]
    charts = [_against_loss(gene, trials, places) for gene in genes[:MOST_GENE_CHARTS]]
    caption = f"From {which}. A trial in which the gene is inactive has no dot.{note}{why_not}"
    return [*mattered, Choice("Genes against loss", "gene", charts, caption=caption)]


def _mattered(genes: list[Gene], trials: Sequence[Trial], which: str) -> tuple[list[Plot], list[Gene], str]:
    """The plot, the genes with the most important first, and the reason if there is no plot."""
    if len(trials) < LEAST_TRIALS:
        return [], genes, f" It takes {LEAST_TRIALS} to tell which genes mattered."
    shares, explained = importances(genes, np.array([trial.fitness for trial in trials]))
    if explained < LEAST_EXPLAINED:
        return [], genes, " No gene stands out: they hardly predict which trials do better."
    order = np.argsort(-shares, kind="stable")
    top = [at for at in order[:MOST_BARS] if shares[at] > 0]
    caption = (
        "How much worse a forest predicts the order of the losses when a gene is shuffled. "
        f"It explains {explained:.0%} of that order in {which}. This holds for the values that were tried."
    )
    names = [genes[at].axis.label for at in top]
    bars = Bars("Which genes mattered", names, shares[top], Axis("importance", "share"), caption=caption)
    return [bars], [genes[at] for at in order], ""


def _against_loss(gene: Gene, trials: Sequence[Trial], places: list[int]) -> Chart:
    places = [at for at in places if np.isfinite(gene.values[at])]
    values, shown = gene.values[places], [trials[at] for at in places]
    if gene.axis.categories:  # spread, so that the dots of a category do not hide each other
        values = values + np.random.default_rng(0).integers(-20, 21, len(values)) / 100
    dots = Series("", values, [t.fitness for t in shown], "dots", notes=[f"trial {t.number}" for t in shown])
    return Chart(gene.axis.label, gene.axis, LOSS, [dots])


def pareto(front: Sequence[Found], objective: str, trials: Sequence[Trial]) -> list[Plot]:
    """Return a chart and a table of the Pareto front."""
    if not front:
        return []
    caption = "No genome that was tried beats one on the front in every respect."
    if not front[0].scores:
        sizes, fitness = [found.size for found in front], [found.fitness for found in front]
        line = Series("", sizes, fitness)
        return [
            Chart(f"Loss against {objective}", Axis(objective, "count"), LOSS, [line], caption=caption),
            Table("The front", [objective, "loss"], list(zip(sizes, fitness, strict=True))),
        ]
    front = sorted(front, key=lambda found: found.scores)
    names = [f"score_{at}" for at in range(len(front[0].scores))]
    rest = _thinned([trial for trial in trials if trial.scores and trial.budget == 1], MOST_DOTS)
    style: Literal["steps", "dots"] = "steps" if len(names) == 2 else "dots"
    charts = [
        Chart(
            f"{names[y]} against {names[x]}",
            Axis(names[x], "magnitude"),
            Axis(names[y], "magnitude"),
            [
                Series("the front", [f.scores[x] for f in front], [f.scores[y] for f in front], style),
                Series(
                    "trials",
                    [trial.scores[x] for trial in rest],
                    [trial.scores[y] for trial in rest],
                    "dots",
                    notes=[f"trial {trial.number}" for trial in rest],
                ),
            ],
        )
        for x, y in combinations(range(min(len(names), MOST_SCORES)), 2)
    ]
    rows: list[list[Cell]] = [[*found.scores, [f"{k} = {v}" for k, v in genes_of(found)]] for found in front]
    return [
        Choice("Pareto front", "scores", charts, caption=caption),
        Table("The front", [*names, "genes"], rows),
    ]


def genes_of(found: Found) -> list[tuple[str, str]]:
    """Return a genome's genes by their flat names, but for any that is too long for a line."""
    genes = Trial(None, to_json(found.genome).decode(), found.fitness).genes
    return list(short_genes(genes).items())[:MOST_GENES]


def short_genes(genes: Mapping[str, object]) -> dict[str, str]:
    """Return as text those that fit a line."""
    written = {name: f"{value:.6g}" if type(value) is float else str(value) for name, value in genes.items()}
    return {name: text for name, text in written.items() if 0 < len(text) <= 60}


def failures(trials: Sequence[Trial]) -> list[Plot]:
    """Return a table of why trials failed, the commonest cause first."""
    causes = Counter(gist(trial.failure) for trial in trials if trial.failure)
    caption = f"The {MOST_CAUSES} commonest of {len(causes):,} causes." * (len(causes) > MOST_CAUSES)
    table = Table("Failed trials", ["cause", "trials"], causes.most_common(MOST_CAUSES), caption=caption)
    return [table] if causes else []


def _legible(trials: Sequence[Trial], most: int) -> tuple[list[Trial], str]:
    """The trials to draw, and a word on the rest. A few wild losses would press all others into a line."""
    if not (finite := [trial for trial in trials if trial.is_finite]):
        return [], ""
    low, high = np.quantile([trial.fitness for trial in finite], [0, 0.95], method="lower").tolist()
    near = [trial for trial in finite if trial.fitness <= high + 3 * (high - low) or high == low]
    note = f" Left out for a far higher loss: {len(finite) - len(near):,}." * (len(near) < len(finite))
    shown = _thinned(near, most)
    return shown, note + f" {len(shown):,} are drawn, the best among them." * (len(shown) < len(near))


def _thinned(trials: Sequence[Trial], most: int) -> list[Trial]:
    """Evenly over the search, and with the best."""
    if len(trials) <= most:
        return list(trials)
    best = min(range(len(trials)), key=lambda at: (-trials[at].budget, trials[at].fitness))
    return [
        trials[at] for at in sorted({best, *np.linspace(0, len(trials) - 1, most - 1).astype(int).tolist()})
    ]
