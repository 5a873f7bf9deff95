"""What a report shows: the loss in each regime, what each action shifts, and the probable graph."""

from collections.abc import Mapping, Sequence

import numpy as np

from evo_core.families.interface import Findings
from evo_core.families.interventions.ensemble import NEW_COMBINATION, TRIED, Ensemble, row_losses
from evo_core.families.interventions.family import KINDS, POOLINGS
from evo_core.families.interventions.limits import MOST_DAG_VARIABLES
from evo_core.families.interventions.model import InterventionsModel
from evo_core.families.interventions.rows import Rows, by_variable, distinct, in_order, places_among
from evo_core.plots import Cell, Edge, Graph, Heatmap, Node, Plot, Shares, Table, Topic
from evo_core.threads import one_blas_thread

MOST_SHOWN = 40  # actions, or measurements
LEAST_DRAWN = 0.3  # of an arrow's probability


def topics(findings: Findings) -> list[Topic]:
    model: InterventionsModel | None = findings.model
    population = _population(findings.traits) if findings.traits else []
    if model is None or findings.test is None:
        return [Topic("Models", population)]
    learned, test = Rows.from_arrays(findings.search.arrays), Rows.from_arrays(findings.test.arrays)
    has_graph = len(model.layout.variables) <= MOST_DAG_VARIABLES
    return [
        Topic("Test rows", [_losses(model.ensemble, learned, test)] if len(test) else []),
        Topic("Effects", _shifts(model.ensemble)),
        Topic("Graph", _graph(model) if has_graph else []),
        Topic("Models", [_estimators(model.ensemble), *population]),
    ]


def _losses(ensemble: Ensemble, learned: Rows, test: Rows) -> Table:
    layout, (regimes, regime) = ensemble.layout, distinct(test.actions)
    ours, baseline = (row_losses(model, learned, test, layout.levels) for model in (ensemble, None))
    trained = np.bincount(places_among(learned.actions, regimes) + 1, minlength=len(regimes) + 1)[1:]
    rows: list[list[Cell]] = []
    for at in in_order(regimes):
        losses = ours[regime == at]
        error = losses.std(ddof=1) / np.sqrt(len(losses)) if len(losses) > 1 else ""
        name, usual = layout.regime_name(regimes[at]), baseline[regime == at].mean()
        rows.append([name, int(trained[at]), len(losses), losses.mean(), error, usual])
    header = [
        layout.condition or "regime",
        "training rows",
        "test rows",
        "loss",
        "standard error",
        "baseline",
    ]
    measure = "log-likelihood" if ensemble.estimators[0].is_normalised else "log-pseudo-likelihood"
    return Table("Loss per regime", header, rows, caption=f"Negative {measure}, in nats per row.")


def _shifts(ensemble: Ensemble) -> list[Plot]:
    layout, alone = ensemble.layout, np.eye(len(ensemble.layout.actions), dtype=bool)
    if not len(actions := np.flatnonzero(ensemble.known & ensemble.covers(alone))):
        return []
    controls = ensemble.tried[~ensemble.tried.any(axis=1)]
    with one_blas_thread():
        before = ensemble.marginals(controls if len(controls) else ensemble.tried).mean(axis=0)
        changes = by_variable(ensemble.marginals(alone[actions]) - before, layout.levels)
    shifts = np.column_stack([np.abs(change).sum(axis=1) / 2 for change in changes])
    for at, (variable, change) in enumerate(zip(layout.variables, changes, strict=True)):
        ranks = np.arange(len(variable.values)) - (len(variable.values) - 1) / 2
        shifts[change[:, : len(ranks)] @ ranks < 0, at] *= -1
    rows, columns = (np.sort(np.argsort(-np.abs(shifts).max(axis=k))[:MOST_SHOWN]) for k in (1, 0))
    shown = shifts[np.ix_(rows, columns)].round(2)
    caption = (
        "The share of a measurement's probability that moves to other levels under the action alone, against "
        f"{'no action' if len(controls) else 'the mean of all regimes'}. It is negative where a number falls."
    )
    if shown.size < shifts.size:
        caption += " Only the actions and measurements with the largest shifts are shown."
    labels, names = (
        [layout.action_labels[at] for at in actions[rows]],
        [layout.variables[at].name for at in columns],
    )
    return [
        Heatmap(
            "What each action shifts", "action", "measurement", labels, names, shown, shown, caption=caption
        )
    ]


def _graph(model: InterventionsModel) -> list[Plot]:
    frame = model.edge_probabilities()
    sources, chances, variables = frame.index.tolist(), frame.to_numpy(), frame.shape[1]
    # Actions stand on the left, and the measurements on an arc, so that no arrow runs through a third node.
    heights = (np.arange(variables) + 0.5) / variables
    nodes = [
        Node(name, 0.55 + 1.8 * y * (1 - y), y, 0) for name, y in zip(sources, heights.tolist(), strict=False)
    ]
    actions = sources[variables:]
    nodes += [Node(name, 0, (at + 0.5) / len(actions), 1, is_marked=True) for at, name in enumerate(actions)]
    edges = [Edge(a, b, chances[a, b]) for a, b in np.argwhere(chances >= LEAST_DRAWN).tolist()]
    caption = f"Arrows with a probability of {LEAST_DRAWN} or more under the posterior over DAGs."
    shown = chances.round(2)
    return [
        Graph("The probable graph", nodes, edges, has_arrows=True, caption=caption),
        Heatmap("Edge probabilities", "from", "to", sources, sources[:variables], shown, shown),
    ]


def _estimators(ensemble: Ensemble) -> Table:
    genomes, weights = [estimator.genome for estimator in ensemble.estimators], ensemble.weights.T.tolist()
    rows: list[list[Cell]] = [
        [genome.model_name, genome.pooling, genome.settings_text, weight[TRIED], weight[NEW_COMBINATION]]
        for genome, weight in zip(genomes, weights, strict=True)
    ]
    header = ["model", "pooling", "settings", "weight if tried", "weight if new"]
    caption = "The best genome comes first. A regime that was never tried has weights of its own."
    return Table("The ensemble", header, rows, caption=caption)


def _population(traits: Mapping[int, Mapping[str, Sequence[int]]]) -> list[Plot]:
    return [
        Shares(
            f"{name.capitalize()}s as the search went on",
            [name],
            parts,
            np.array([each[trait] for each in traits.values()], np.float32).T[None],
            caption=f"The share of the population with each {name}, from the first generation to the last.",
        )
        for name, trait, parts in (("model", "kinds", KINDS), ("pooling", "poolings", POOLINGS))
    ]
