"""Running a sweep from Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from evo.running.observer import Observer
from evo.storage.store import Location, open_store
from evo.sweep import running
from evo.sweep.config import SweepConfig
from evo.sweep.folder import SweepFolder
from evo_core.errors import UserError
from evo_core.io.settings import user_path


def run_sweep(
    config: Mapping[str, Any] | str | os.PathLike[str] | SweepConfig,
    out: Location,
    *,
    data: str | os.PathLike[str] | None = None,
    allow_changes: bool = False,
) -> pd.DataFrame:
    """Compare methods over data sets, missing rates and repetitions, as `evo sweep` does.

    Args:
        config: The path of a sweep's config, or its settings as a dictionary. There a method, or a method's
            `estimator`, may be a scikit-learn estimator itself.
        out: A new folder or an address such as `s3://bucket/sweep`; or this sweep's own, to continue it.
        data: The folder of the data sets' files. With it, each data set's `local` section applies.
        allow_changes: Go on although the code of your own family has changed, mixing old scores with new.

    Returns:
        A row for each cell, as in `results.csv`. A failed cell raises nothing: see `status` and `cause`.

    Example:
        >>> from sklearn.neighbors import KNeighborsClassifier
        >>> config = {
        ...     "datasets": {"iris": {"source": "sklearn:iris"}},
        ...     "methods": {"linear": None, "3-NN": KNeighborsClassifier(3)},
        ...     "execution": {"backend": "local"},
        ... }
        >>> cells = run_sweep(config, "iris-sweep")
        >>> list(cells["method"]), cells["split"].nunique()
        (['linear', '3-NN'], 1)
    """
    folder = None if data is None else user_path(data)
    if isinstance(config, str | os.PathLike):
        sweep = SweepConfig.load(user_path(config), folder, {})
    elif isinstance(config, Mapping | SweepConfig):
        sweep = SweepConfig.parse(dict(config)).located(Path(), folder)
    else:
        raise UserError(f"A sweep's config is a path or a dictionary, not a {type(config).__name__}.")
    return running.run_sweep(sweep, SweepFolder(open_store(out)), Observer(), allow_changes).table
