"""The command that shows what a search has tried."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evo.cli import options
from evo.cli.terminal import show, show_table

if TYPE_CHECKING:
    import pandas as pd

    from evo.search.noise import Leader
    from evo.search.trials import Trial

MOST_GENES = 8  # columns of the table of trials
MOST_LOGGED = 4


def trials(
    folder: options.Folder,
    top: Annotated[int, Option(metavar="N", min=1, help="How many of the best to show.")] = 10,
) -> None:
    """Show a run's best trials, whether it has levelled off, and which genes mattered."""
    from evo.cli.endings import plain_endings
    from evo.cli.verdicts import levelling, standing_out
    from evo.running.findings import trials_table
    from evo.running.inspection import read_trials
    from evo_core.families.registry import OBJECTIVE

    with plain_endings():
        run, every = read_trials(folder)
        family, settings = run.outline()
        checkpoint = run.checkpoints.newest(lambda warning: None)
    if not (every and checkpoint):
        show("There are no trials yet.")
        return
    table = trials_table(every).set_index("trial", drop=False)
    is_feasible = [trial.is_feasible for trial in every]
    leaders = _leaders(every, checkpoint.finalists) if settings.noisy else []
    genes = [name for name in table.loc[:, "failure":].columns[1:] if table[name].nunique(dropna=False) > 1]
    scores = list(table.loc[:, "fitness":"parents"].columns[1:-1]) or ["fitness"]
    shares = _importances(table, genes, scores)
    has_words = family != OBJECTIVE and {"learner", "architecture"} <= set(table.loc[:, :"failure"])
    telling = [name for name in genes if name in (list(shares.index) or genes)[:MOST_GENES]]
    measured = [
        name for name in table.loc[:, "parents":"failure"].columns[2:-1] if name not in ("feasible", "repeat")
    ]
    _show_best(
        table,
        is_feasible,
        top,
        scores,
        ["architecture"] if has_words else [*measured[:MOST_LOGGED], *telling],
        leaders,
    )
    if len(genes) > MOST_GENES or has_words:
        show("trials.csv has all the genes.")
    if settings.method != "pbt":
        show(f"\n{levelling(every, leaders)}")
    if family == OBJECTIVE and len(scores) == 1 and settings.method != "pbt":
        show(standing_out(leaders))
    if has_words:
        _show_learners(table)
    if len(shares):
        show("\nWhich genes mattered, as shares of what explains the scores:\n")
        rows = shares.head(2 * MOST_GENES).iterrows()
        header = ["gene", *(shares.columns if len(scores) > 1 else ["importance"])]
        show_table(header, [[str(gene), *(f"{share:.0%}" for share in row)] for gene, row in rows])
    if len(causes := table["failure"].value_counts().head(5)):
        show()
        show_table(["failures", "cause"], [[str(count), str(cause)] for cause, count in causes.items()])


def _leaders(every: Sequence["Trial"], finalists: Sequence[Sequence[object]]) -> list["Leader"]:
    """The genomes that were scored again, by their means, but the search's own choice first."""
    from evo.search import noise

    known = [leader for leader in noise.updated((), every).values() if leader.trial.is_feasible]
    chosen = [text for text, *_ in finalists]
    again = [leader for leader in known if leader.scores > 1 or leader.trial.text in chosen]
    return sorted(again, key=lambda leader: (leader.trial.text not in chosen, leader.trial.fitness))


def _importances(table: "pd.DataFrame", genes: list[str], scores: list[str]) -> "pd.DataFrame":
    """A row for each gene, the most telling first, and a column for each objective."""
    import pandas as pd

    from evo.report.genes import gene_importances

    widest = table[table["budget"] == table["budget"].value_counts().idxmax()].reset_index(drop=True)
    shares = pd.DataFrame({name: gene_importances(widest[genes], widest[name].tolist()) for name in scores})
    return shares.fillna(0).loc[shares.max(axis=1).sort_values(ascending=False, kind="stable").index]


def _show_best(
    table: "pd.DataFrame",
    is_feasible: list[bool],
    top: int,
    scores: list[str],
    columns: list[str],
    leaders: Sequence["Leader"],
) -> None:
    from evo.cli.verdicts import undominated
    from evo_core.errors import counted

    best = table[is_feasible]
    best = best.sort_values(["budget", *scores], ascending=[False, *[True] * len(scores)], kind="stable")
    of = counted(len(table), "trial") + (
        f" ({len(best)} feasible)" if "feasible" in table.loc[:, :"failure"] else ""
    )
    if leaders:
        best = table.loc[[leader.trial.number for leader in leaders[:top]]].assign(
            mean=[leader.trial.fitness for leader in leaders[:top]],
            scores=[leader.scores for leader in leaders[:top]],
        )
        scores = ["mean", "scores"]
        show(f"The {counted(len(best), 'leading genome')} of {of}, each with the mean of its scores:\n")
    elif len(scores) > 1 and len(best):
        best = best[best["budget"] == best["budget"].max()].drop_duplicates(scores)
        front = set(map(tuple, undominated(best[scores].to_numpy())))
        best = best[[tuple(row) in front for row in best[scores].to_numpy()]]
        shown = min(top, len(best))
        show(f"{shown} of the {len(best)} on the Pareto front, of {of}:\n")
        best = best.iloc[[round(at * (len(best) - 1) / max(1, shown - 1)) for at in range(shown)]]
    else:
        best = best.head(top)
        show(f"The best {len(best)} of {of}:\n")
    best, longest = (
        best[["trial", "generation", "budget", *scores, *columns]],
        200 if columns == ["architecture"] else 24,
    )
    show_table(
        list(best.columns), ([_brief(cell, longest) for cell in row] for row in best.itertuples(index=False))
    )


def _show_learners(table: "pd.DataFrame") -> None:
    ranked = table.sort_values(["budget", "fitness"], ascending=[False, True], kind="stable")
    rows = [
        [
            str(name),
            str(len(own)),
            _brief(own["seconds"].sum()),
            *map(_brief, own.iloc[0][["budget", "fitness"]]),
        ]
        for name, own in ranked.groupby("learner", sort=False)
    ]
    show()
    show_table(["learner", "trials", "seconds", "highest budget", "best fitness there"], rows)


def _brief(value: object, longest: int = 24) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.5g}"
    text = " ".join(str(value).split())
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
