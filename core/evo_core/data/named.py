"""Tables that have a name instead of a path."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from http.client import HTTPException

import numpy as np
import pandas as pd

from evo_core.data.experiment import experiment
from evo_core.data.limits import check_size
from evo_core.data.origin import Origin
from evo_core.errors import UserError, suggest

BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "linnerud", "wine")


def load_bundled(name: str, seed: int, targets: Sequence[str]) -> pd.DataFrame:
    if name not in BUNDLED:
        raise UserError(f"scikit-learn bundles no table {name!r}. {suggest(name, BUNDLED)}")
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    frame = bunch.frame
    if name == "linnerud":
        return Origin(targets=tuple(bunch.target_names)).stamp(frame)
    if "target_names" in bunch:
        frame["target"] = pd.Categorical(bunch.target_names.astype(str)[frame["target"]])
    return Origin(targets=("target",)).stamp(frame)


def fetch_openml(name: str, seed: int, targets: Sequence[str]) -> pd.DataFrame:
    if not name.isdecimal():
        raise UserError(f"OpenML tables go by number, as in openml:37, not by {name!r}.")
    from sklearn import datasets

    try:
        bunch = datasets.fetch_openml(data_id=int(name), as_frame=True, n_retries=1)
        if not {target.casefold() for target in targets} <= set(bunch.frame.columns.str.casefold()):
            # OpenML hides the columns that it marks as ignored, unless they are asked for as targets.
            with suppress(KeyError):  # a misspelt name gets its message later
                bunch = datasets.fetch_openml(data_id=int(name), as_frame=True, target_column=list(targets))
    except (OSError, ValueError, HTTPException) as error:
        raise UserError(
            f"Could not fetch table {name} from OpenML: {error}. "
            "Check the number and the connection, or download the file and give its path."
        ) from None
    return Origin(targets=tuple(bunch.target_names)).stamp(bunch.frame)


def generate(name: str, seed: int, targets: Sequence[str]) -> pd.DataFrame:
    generator, _, rows = name.partition(":")
    if generator not in GENERATORS:
        raise UserError(f"There is no generator {generator!r}. {suggest(generator, GENERATORS)}")
    if rows and not rows.isdecimal():
        raise UserError(f"Give a number of rows, as in generator:{generator}:1000, not {rows!r}.")
    make, usual_rows = GENERATORS[generator]
    check_size(count := int(rows or usual_rows), 0)
    return make(count, np.random.default_rng(seed))


def _wiering(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """The regression problem of Wiering (2002), Table 1."""
    x1, x2, x3 = rng.uniform(0, 0.33, (count, 3)).T
    y1 = -np.log(10 / (1 / (1 + np.exp(-x1)) + 1 / (1 + np.exp(-x2)) + x3) - 1)
    results = {"Y1": y1, "Y2": (x1**2 + x2**2) * y1, "Y3": (np.sqrt(x1) + np.sqrt(x2)) * y1}
    return Origin(targets=tuple(results)).stamp(pd.DataFrame({"X1": x1, "X2": x2, "X3": x3, **results}))


GENERATORS = {"wiering": (_wiering, 300), "interventions": (experiment, 5500)}  # each with its usual rows
NAMED_SOURCES: dict[str, Callable[[str, int, Sequence[str]], pd.DataFrame]] = {
    "sklearn": load_bundled,
    "openml": fetch_openml,
    "generator": generate,
}
