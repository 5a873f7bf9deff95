"""What a report shows of causal networks: their predictions, the best one, and the columns' roles."""

from collections.abc import Mapping, Sequence

import numpy as np

from evo_core.evaluation.assessment import prediction_plots
from evo_core.evaluation.metrics import rmse
from evo_core.families.causal.dataset import Dataset, open_dataset
from evo_core.families.causal.genome import ROLES
from evo_core.families.causal.model import CausalModel
from evo_core.families.causal.network_plot import network_pictures
from evo_core.families.causal.settings import CausalSettings
from evo_core.families.interface import Findings
from evo_core.plots import Cell, Plot, Shares, Table, Topic
from evo_core.types import Floats

NO_PROOF = "Roles are the ones that predict best; they are no proof of cause."
FILLED_ROWS = 200
HIDING_ROUNDS = 10


def topics(findings: Findings) -> list[Topic]:
    problem = open_dataset(findings.search)
    schema, shown = problem.units.schema, []
    if findings.model is not None and findings.test is not None:
        shown.append(Topic("Test rows", _on_test(problem, findings.model, findings.test.arrays["values"])))
    if findings.best is not None:
        pictures = network_pictures(schema, findings.best, findings.model)
        if schema.targets and findings.traits:  # without a target, no role is searched for
            pictures.append(_roles([column.name for column in schema.columns], findings.traits))
        shown.append(Topic("Network and roles", pictures, NO_PROOF))
    return shown


def _on_test(problem: Dataset[CausalSettings], model: CausalModel, test: Floats) -> list[Plot]:
    schema = problem.units.schema
    if not len(test):
        return []
    if not schema.targets:
        return [_filling(problem, model, test[:: -(-len(test) // FILLED_ROWS)])]
    return prediction_plots(schema, test, model.predict_values)


def _filling(problem: Dataset[CausalSettings], model: CausalModel, test: Floats) -> Table:
    """Each known cell is hidden once, and the model fills it in again."""
    encoder, filled = problem.units.encoder, np.empty_like(test)
    turns = np.arange(test.shape[1]) % HIDING_ROUNDS
    for turn in np.unique(turns):
        filled[:, turns == turn] = model.complete_values(np.where(turns == turn, np.nan, test))[
            :, turns == turn
        ]
    rows: list[list[Cell]] = []
    for at, (column, span) in enumerate(zip(problem.units.schema.columns, encoder.spans(), strict=True)):
        units, is_known = problem.rows[:, span], ~np.isnan(test[:, at])
        seen = encoder.codings[at].decode(units[~np.isnan(units[:, 0])])
        truth, ours = test[is_known, at], filled[is_known, at]
        if not len(seen) or not len(truth):
            continue
        if column.kind == "numeric":
            rows.append([column.name, "rmse", rmse(ours, truth), rmse(np.array(seen.mean()), truth)])
        else:
            commonest = np.bincount(seen.astype(np.intp)).argmax()
            rows.append([column.name, "error", np.mean(ours != truth), np.mean(commonest != truth)])
    caption = (
        f"The known cells of {len(test):,} test rows were hidden in turn and filled in again. "
        "The baseline is the column's mean or its commonest category."
    )
    return Table(
        "Filling holes, by column", ["column", "measure", "model", "baseline"], rows, caption=caption
    )


def _roles(names: Sequence[str], traits: Mapping[int, Mapping[str, Sequence[int]]]) -> Shares:
    roles = list(ROLES.values())
    counts = np.array([[each[role] for role in roles] for each in traits.values()], np.float32).T
    first, last = min(traits), max(traits)
    when = f"from generation {first:,} at the left to {last:,} at the right"
    caption = (
        f"The share of the population that gave a column each role, {when if first < last else 'so far'}."
    )
    return Shares("Roles as the search went on", names, roles, counts, caption=caption)
