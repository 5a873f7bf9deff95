"""The nine tables of `benchmarks.real`, and their splits. It imports no `evo`, so rivals can run without."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

ROWS = {
    "sms_spam": 5_574,
    "bird_strikes": 19_302,
    "app_reviews": 20_000,
    "employee_access": 32_769,
    "bank_marketing": 45_211,
    "electricity": 45_312,
    "lecture_ratings": 73_421,
    "readmissions": 101_766,
    "flights": 327_346,
}
SPLITS = [(table, seed) for table, rows in ROWS.items() for seed in range(3 if rows < 30_000 else 1)]
COLUMNS = ["table", "split", "method", "seconds", "loss"]


@dataclass(frozen=True)
class Split:
    table: str
    x: pd.DataFrame
    y: pd.Series
    x_test: pd.DataFrame
    y_test: pd.Series
    has_classes: bool  # if so there are two, 0 and 1

    def loss(self, predicted: np.ndarray) -> float:
        """The test log loss of the probabilities of class 1, or the test RMSE of values."""
        return float((log_loss if self.has_classes else root_mean_squared_error)(self.y_test, predicted))


def load(folder: Path, table: str, seed: int) -> Split:
    """A third of the rows test."""
    x = pd.read_csv(next(folder.glob(f"**/{table}.csv.gz")), low_memory=False)
    y, has_classes = x.pop("target"), table != "lecture_ratings"
    if has_classes:
        y = y.astype("category").cat.codes.astype(int)
    parts = train_test_split(x, y, test_size=1 / 3, random_state=seed, stratify=y if has_classes else None)
    return Split(table, parts[0], parts[2], parts[1], parts[3], has_classes)


def stored(path: Path) -> pd.DataFrame:
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=COLUMNS)


def is_stored(path: Path, table: str, seed: int, method: str) -> bool:
    return (table, seed, method) in set(stored(path)[COLUMNS[:3]].itertuples(index=False))


def append(path: Path, *row: object) -> None:
    frame = pd.DataFrame([row], columns=COLUMNS)
    frame.to_csv(path, mode="a", header=not path.exists(), index=False, float_format="%.5g")
