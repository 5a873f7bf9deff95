"""What a report shows: the loss in each regime, what each action shifts, and the probable graph."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from evo_core.data.privacy import LEAST_ROWS
from evo_core.families.interface import Findings
from evo_core.families.interventions.ensemble import NEW_COMBINATION, TRIED, Ensemble, row_losses
from evo_core.families.interventions.family import KINDS, POOLINGS
from evo_core.families.interventions.limits import MOST_DAG_VARIABLES
from evo_core.families.interventions.model import InterventionsModel
from evo_core.families.interventions.rows import Rows, by_variable, distinct, in_order, places_among
from evo_core.plots import Cell, Edge, Graph, Heatmap, Node, Plot, Shares, Table, Topic
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices

MOST_SHOWN = 40  # actions, or measurements
MOST_DRAWN_ACTIONS = 16
LEAST_DRAWN = 0.3  # of an arrow's probability


def topics(findings: Findings) -> list[Topic]:
    """Return the family's sections of a report."""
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
        figures: list[Cell] = [""] * 3
        if len(losses) >= LEAST_ROWS:
            error = losses.std(ddof=1) / np.sqrt(len(losses))
            figures = [losses.mean(), error, baseline[regime == at].mean()]
        rows.append([layout.regime_name(regimes[at]), int(trained[at]), len(losses), *figures])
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
    key = ("falls", "rises or changes")
    labels, names = (
        [layout.action_labels[at] for at in actions[rows]],
        [layout.variables[at].name for at in columns],
    )
    return [
        Heatmap(
            "What each action shifts",
            "action",
            "measurement",
            labels,
            names,
            shown,
            shown,
            key,
            caption=caption,
        )
    ]


def _graph(model: InterventionsModel) -> list[Plot]:
    frame = model.edge_probabilities()
    sources, chances = frame.index.tolist(), frame.to_numpy()
    measurements, shown = sources[: frame.shape[1]], chances.round(2)
    return [
        probable_graph(sources, chances),
        Heatmap("Edge probabilities", "from", "to", sources, measurements, shown, shown, ("", "probability")),
    ]


def probable_graph(names: Sequence[str], chances: Floats) -> Graph:
    """Return the probable arrows, between nodes on a ring, so that no three of those lie in a line."""
    variables, links = chances.shape[1], np.zeros((len(names), len(names)))
    links[:, :variables] = np.where(chances >= LEAST_DRAWN, chances, 0)
    actions = variables + np.argsort(-links[variables:].sum(axis=1), kind="stable")[:MOST_DRAWN_ACTIONS]
    kept = [*range(variables), *(at for at in actions.tolist() if links[at].any())]
    links = links[np.ix_(kept, kept)]
    nodes = [
        Node(names[at], x, y, int(at >= variables), is_marked=at >= variables)
        for at, (x, y) in zip(kept, _ring(links + links.T).tolist(), strict=True)
    ]
    edges = [Edge(a, b, links[a, b]) for a, b in np.argwhere(links).tolist()]
    caption = f"Arrows with a probability of {LEAST_DRAWN} or more under the posterior over DAGs."
    if len(names) > variables:
        caption += " Actions are in bold."
    if len(kept) < len(names):
        caption += f" Those with the fewest arrows, {len(names) - len(kept)} of them, are left out."
    return Graph("The probable graph", nodes, edges, has_arrows=True, caption=caption)


def _ring(links: Floats) -> Floats:
    """Places (nodes, 2) at even heights, so that labels have room, and with linked nodes near each other."""
    right, left = -(-len(links) // 2), len(links) // 2
    y = np.append((np.arange(right) + 0.5) / right, (np.arange(left)[::-1] + 0.5) / max(left, 1))
    places = np.column_stack([0.5 + np.repeat([1, -1], [right, left]) * np.sqrt(y * (1 - y)), y])
    distances, order = np.linalg.norm(places[:, None] - places, axis=2), np.arange(len(links))

    def length(order: Indices) -> float:
        return float((links * distances[np.ix_(order, order)]).sum())

    def swaps(order: Indices) -> Iterator[Indices]:
        for a, b in combinations(range(len(order)), 2):
            yield np.where(order == a, b, np.where(order == b, a, order))

    while length(best := min(swaps(order), key=length, default=order)) < length(order) - 1e-9:
        order = best
    return np.asarray(places[order])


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
            caption=f"The share of the population with each {name}.",
        )
        for name, trait, parts in (("model", "kinds", KINDS), ("pooling", "poolings", POOLINGS))
    ]
