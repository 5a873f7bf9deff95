"""The 14 tables of `benchmarks.accuracy`, their one split, and the file in which results gather."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks.common import find

CLASSES = ("adult", "churn", "krk", "letter", "magic", "phoneme", "satimage", "spambase")
VALUES = ("ames", "compactiv", "hotel_rates", "power_plant", "protein", "wine_quality")
TABLES = tuple(sorted(CLASSES + VALUES))
# For the long runs: named before any of them, as three of each task among the smallest tables.
SIX = ("ames", "churn", "compactiv", "phoneme", "satimage", "wine_quality")
MOST_TRAINING_ROWS = 12_000
COVERAGE = 0.9  # of prediction intervals and sets


@dataclass(frozen=True)
class Split:
    x: pd.DataFrame
    y: pd.Series
    x_test: pd.DataFrame
    y_test: pd.Series
    classes: int  # 0 for regression; otherwise the targets are class indices

    def loss(self, predicted: np.ndarray) -> float:
        """The test log loss of probabilities (rows, classes), or the test RMSE of values (rows,)."""
        if self.classes:
            return float(log_loss(self.y_test, predicted, labels=range(self.classes)))
        return float(root_mean_squared_error(self.y_test, predicted))


def load(folder: Path, table: str, tuning: bool = False) -> Split:
    """A third of the rows test. For `tuning`, those are left out, and a quarter of the rest stands in."""
    x = pd.read_csv(find(folder, f"{table}.csv"))
    y, has_classes = x.pop(x.columns[-1]), table in CLASSES
    if has_classes:
        y = y.astype("category").cat.codes.astype(int)

    def cut(x: pd.DataFrame, y: pd.Series, share: float, seed: int) -> list[Any]:
        a, b, y_a, y_b = train_test_split(
            x, y, test_size=share, random_state=seed, stratify=y if has_classes else None
        )
        return [a[:MOST_TRAINING_ROWS], y_a[:MOST_TRAINING_ROWS], b, y_b]

    parts = cut(x, y, 1 / 3, 0)
    return Split(*(cut(*parts[:2], 1 / 4, 1) if tuning else parts), classes=has_classes * y.nunique())


def stored(path: Path) -> pd.DataFrame:
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=["table", "method", "effort"])


def append(path: Path, row: Mapping[str, object]) -> None:
    with path.open("a", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        if not file.tell():
            writer.writerow(row)
        writer.writerow(f"{cell:.5g}" if isinstance(cell, float) else cell for cell in row.values())
