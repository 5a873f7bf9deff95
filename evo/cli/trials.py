"""The command that shows what a search has tried."""

import math
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evo.cli import options
from evo.cli.terminal import show, show_table

if TYPE_CHECKING:
    import pandas as pd

MOST_GENES = 8  # columns of the table of trials


def trials(
    folder: options.Folder,
    top: Annotated[int, Option(metavar="N", min=1, help="How many of the best to show.")] = 10,
) -> None:
    """Show a run's best trials, and which genes mattered."""
    from evo.cli.endings import plain_endings
    from evo.running.inspection import load_trials

    with plain_endings():
        table = load_trials(folder)
    if table.empty:
        show("There are no trials yet.")
        return
    genes = [name for name in table.loc[:, "failure":].columns[1:] if table[name].nunique(dropna=False) > 1]
    scores = list(table.loc[:, "fitness":"parents"].columns[1:-1]) or ["fitness"]
    shares = _importances(table, genes, scores)
    telling = list(shares.index) or genes
    _show_best(table, top, scores, [name for name in genes if name in telling[:MOST_GENES]])
    if len(genes) > MOST_GENES:
        show(f"trials.csv has all {len(genes)} genes.")
    if len(shares):
        show("\nWhich genes mattered, as shares of what explains the scores:\n")
        rows = shares.head(2 * MOST_GENES).iterrows()
        header = ["gene", *(shares.columns if len(scores) > 1 else ["importance"])]
        show_table(header, [[str(gene), *(f"{share:.0%}" for share in row)] for gene, row in rows])
    if len(causes := table["failure"].value_counts().head(5)):
        show()
        show_table(["failures", "cause"], [[str(count), str(cause)] for cause, count in causes.items()])


def _importances(table: "pd.DataFrame", genes: list[str], scores: list[str]) -> "pd.DataFrame":
    """A row for each gene, the most telling first, and a column for each objective."""
    import pandas as pd

    from evo.search.surrogate import gene_importances

    widest = table[table["budget"] == table["budget"].value_counts().idxmax()]  # the lowest rung
    shares = pd.DataFrame({name: gene_importances(widest[genes], widest[name].tolist()) for name in scores})
    return shares.fillna(0).loc[shares.max(axis=1).sort_values(ascending=False, kind="stable").index]


def _show_best(table: "pd.DataFrame", top: int, scores: list[str], genes: list[str]) -> None:
    from evo_core.errors import counted

    best = table[table["failure"].isna()]
    best = best.sort_values(["budget", *scores], ascending=[False, *[True] * len(scores)], kind="stable")
    if len(scores) > 1:
        best = _front(best[best["budget"] == best["budget"].max()], scores)
        shown = min(top, len(best))
        show(f"{shown} of the {len(best)} on the Pareto front, of {counted(len(table), 'trial')}:\n")
        best = best.iloc[[round(at * (len(best) - 1) / max(1, shown - 1)) for at in range(shown)]]
    else:
        best = best.head(top)
        show(f"The best {len(best)} of {counted(len(table), 'trial')}:\n")
    best = best[["trial", "generation", "budget", *scores, *genes]]
    show_table(list(best.columns), ([_brief(value) for value in row] for row in best.itertuples(index=False)))


def _front(ranked: "pd.DataFrame", scores: list[str]) -> "pd.DataFrame":
    """The trials are sorted by their scores, so only an earlier one can dominate a later one."""
    values, front = ranked[scores].to_numpy(), list[int]()
    for at, point in enumerate(values):
        if not (values[front] <= point).all(axis=1).any():
            front.append(at)
    return ranked.iloc[front]


def _brief(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.5g}"
    return text if len(text := str(value)) <= 24 else f"{text[:21]}..."
