"""The final score on the test rows, in nats per row, beside a baseline that ignores the actions."""

import numpy as np
from pydantic import JsonValue

from evo_core.families.interventions.baseline import baseline_log_prob
from evo_core.families.interventions.ensemble import Ensemble
from evo_core.families.interventions.rows import UNKNOWN, Levels, Rows, distinct, in_order, occurring
from evo_core.threads import one_blas_thread
from evo_core.types import Floats


def row_losses(ensemble: Ensemble | None, learned: Rows, test: Rows, levels: Levels) -> Floats:
    """Without an ensemble, and in a regime for which it has no answer, the baseline's."""
    logs = baseline_log_prob(learned, test, levels)
    if ensemble is not None:
        covered = ensemble.covers(test.actions)
        with one_blas_thread():
            logs[covered] = ensemble.log_prob(test[covered], or_pseudo=True)
    return -logs


def assess(ensemble: Ensemble, learned: Rows, test: Rows) -> dict[str, JsonValue]:
    sections: dict[str, JsonValue] = {"rows": {"search": len(learned), "test": len(test)}}
    if not len(test):
        return sections | {"test": {}, "baseline": {}}
    layout, is_normalised = ensemble.layout, ensemble.members[0].is_normalised
    name = "nll" if is_normalised else "pseudo_nll"
    is_target = test.actions @ layout.is_target
    targets = Rows(np.where(is_target, test.x, UNKNOWN), test.actions)[np.flatnonzero(is_target.any(axis=1))]

    losses = {}
    for section, model in {"test": ensemble, "baseline": None, "best_model": ensemble.best()}.items():
        losses[section] = row_losses(model, learned, test, layout.levels)
        measures: dict[str, JsonValue] = {name: float(losses[section].mean())}
        if is_normalised and layout.is_target.any():  # here, knowing a clamped value earns nothing
            given = row_losses(model, learned, targets, layout.levels).sum()
            measures["nll_given_targets"] = float((losses[section].sum() - given) / len(test))
        sections[section] = measures
    regimes, regime = distinct(test.actions)
    means = np.bincount(regime, losses["test"]) / np.bincount(regime)
    sections[f"{name}_by_regime"] = {layout.regime_name(regimes[at]): means[at] for at in in_order(regimes)}
    if (unseen := occurring(test.actions) & ~occurring(learned.actions)).any():
        sections["unseen_actions"] = ", ".join(layout.names_of(unseen))
    return sections
