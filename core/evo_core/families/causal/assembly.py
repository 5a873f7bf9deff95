"""From the fitted finalists to the final model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evo_core.bundle import Bundle
from evo_core.evaluation.ensemble import blend
from evo_core.families.causal.completion import CompletionTrainer, as_features
from evo_core.families.causal.crossval import draw_folds
from evo_core.families.causal.dataset import Dataset
from evo_core.families.causal.member import Member
from evo_core.families.causal.model import CausalModel
from evo_core.families.causal.paper_member import PaperMember
from evo_core.families.causal.rich_space import RichSpace
from evo_core.families.causal.settings import DefaultSettings, PaperSettings
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread


def assemble(problem: Dataset[Any], fitted: Sequence[Bundle]) -> CausalModel:
    units = problem.units
    if isinstance(problem.settings, PaperSettings):
        return CausalModel(units, [PaperMember.from_bundle(units, fitted[0])], [1.0], [])
    members = [Member.from_bundle(units, bundle) for bundle in fitted]
    if not units.schema.targets:
        return CausalModel(units, [], [], panels=members)
    held_out = np.concatenate([fold.validation for fold in draw_folds(problem, "final folds")])
    predicted = np.array([bundle.arrays["held_out"] for bundle in fitted])
    truth = units.truth(problem.rows[held_out])
    weights, inverse_temperature = blend(predicted, truth, stream(problem.seed, "ensemble"))
    kept = [0, *(np.flatnonzero(weights[1:]) + 1)]
    panels = [_plain_panel(problem)]
    return CausalModel(
        units, [members[at] for at in kept], weights[kept].tolist(), panels, inverse_temperature
    )


def _plain_panel(problem: Dataset[DefaultSettings]) -> Member:
    """A search with a target has not looked for good fillers of holes, so its model gets the usual ones."""
    usual = DefaultSettings(batch_size=problem.settings.batch_size, dropout=(0.1,))
    completion = replace(problem, settings=usual, units=as_features(problem.units))
    everything = np.arange(len(problem.rows))
    with one_blas_thread():
        return CompletionTrainer(completion).panel(RichSpace(completion).plain(), everything)
