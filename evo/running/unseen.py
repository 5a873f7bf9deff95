"""Scoring a run's model on rows that it has not learned from. Only the run's folder knows which those are."""

import hashlib
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import fisher_exact

from evo.running.folder import SEARCH, TEST, RunFolder
from evo_core.errors import DataWarning, UserError, counted
from evo_core.families.registry import find_family
from evo_core.io.settings import user_path
from evo_core.tabular.assessment import measured
from evo_core.tabular.model import TableModel
from evo_core.types import Floats

BY_CHANCE = 1e-6
ALL_LEARNED = (
    "The model has learned from all these rows, so a score on them would flatter it. Give other rows."
)


def scores_on_unseen(
    folder: RunFolder, model: TableModel[Any], table: pd.DataFrame, source: str
) -> dict[str, Any]:
    """Return what `model.assess` does, less the run's training rows."""
    if folder.store.child("data").read(TEST) is None or (manifest := folder.manifest()) is None:
        return model.assess(table)
    family, result = find_family(folder.outline()[0]), folder.result()
    if result and manifest.source_checksum and manifest.source_checksum == _checksum(source):
        if not result.test or folder.config().split.model_dump().get("test_source"):
            raise UserError(ALL_LEARNED)
        note = "This is the run's own table. The rows that the model has learned from are left out."
        warnings.warn(note, DataWarning, stacklevel=2)
        return {**result.details, "test": result.test, "baseline": result.baseline}
    if not hasattr(family, "training_values"):
        return model.assess(table)
    values, texts, weights = model.labelled_rows(table)
    is_learned = learned(values, family.training_values(folder.data(SEARCH, manifest)))
    if is_learned.all():
        raise UserError(ALL_LEARNED)
    if count := int(is_learned.sum()):
        warnings.warn(
            f"Left out {counted(count, 'row')} that the model has learned from.", DataWarning, stacklevel=2
        )
    kept = np.flatnonzero(~is_learned)
    return measured(model, values[kept], None if weights is None else weights[kept], texts=texts.only(kept))


def learned(values: Floats, training: Floats) -> NDArray[np.bool_]:
    """Return which parsed rows are training rows. Each of those accounts for one at most.

    In a coarse table, a new row equals an old one by chance about as often as an old one equals another
    (Good, 1953). To leave such rows out would skew the score, so only a clear excess counts.
    """
    scales = pd.DataFrame(training).std().replace(0, 1).fillna(1).to_numpy()
    # Rounded, since a table that went through another format may have lost its last digits.
    ours, theirs = (
        pd.util.hash_pandas_object(pd.DataFrame((rows / scales).round(3) + 0.0).fillna(np.inf), index=False)
        for rows in (training, values)
    )
    copies = theirs.map(ours.value_counts()).fillna(0)
    matches, twins = int((copies > 0).sum()), int(ours.duplicated(keep=False).sum())
    counts = [[matches, len(theirs) - matches], [twins, len(ours) - twins]]
    if twins and fisher_exact(np.array(counts), "greater").pvalue > BY_CHANCE:
        return np.zeros(len(values), bool)
    return np.asarray(theirs.groupby(theirs).cumcount() < copies)


def _checksum(source: str) -> str | None:
    if not (path := user_path(source)).is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
