"""CPU time to read a table and to parse new rows, beside pandas and scikit-learn on the same data.

python -m benchmarks.reading TABLE.csv --target COLUMN [--rows 300000 3000000]
"""

import argparse
import json
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OrdinalEncoder

from evo_core.data.inference import infer_schema
from evo_core.data.parse import parse_records, parse_rows
from evo_core.data.preparation import split_table
from evo_core.data.splits import SplitSettings
from evo_core.data.task import Task
from evo_core.io.settings import TableSettings
from evo_core.types import Record

BLOCK = 50_000  # rows


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


def _numbers(rows: int, columns: int) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns)).round(4)).add_prefix("x")


def _parsing(name: str, frame: pd.DataFrame, rows: int) -> None:
    features = infer_schema(frame, TableSettings()).schema.features
    words = [column.name for column in features if column.categories]
    peer = make_column_transformer((OrdinalEncoder(), words), remainder="passthrough").fit(frame)
    works = partial(parse_rows, frame[:rows], features), partial(peer.transform, frame[:rows])
    for work in works:
        work()
    ours, theirs = (1000 * _seconds(work, 30 if rows == 1 else 3) for work in works)
    print(f"parse {rows:,} x {name}: {ours:.1f} ms; ColumnTransformer {theirs:.1f} ms")
    if rows == 1:
        record = partial(parse_records, json.loads(frame[:1].to_json(orient="records")), features)
        print(f"  as a record: {1000 * _seconds(record, 100):.2f} ms")


def _preparing(path: Path, target: str) -> str:
    """In a process of its own, so that the peak of memory is this table's."""
    task = Task(TableSettings(source=str(path), target=target), SplitSettings(), Record(), 0)
    ours = _seconds(lambda: split_table(task))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{ours:.1f} s, {peak:.2f} GB; read_csv {_seconds(lambda: pd.read_csv(path)):.1f} s"


def _write_like(table: pd.DataFrame, rows: int, path: Path) -> None:
    """Each column is drawn on its own, since whole rows would come back as copies."""
    rng = np.random.default_rng(0)
    for start in range(0, rows, BLOCK):
        block = {
            name: cells.array[rng.integers(0, len(table), min(BLOCK, rows - start))]
            for name, cells in table.items()
        }
        pd.DataFrame(block).to_csv(path, mode="a", header=not start, index=False)


def main() -> None:
    """Print each time beside its peer's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a CSV file, whose cells are drawn to make larger ones")
    parser.add_argument("--target", required=True)
    parser.add_argument("--rows", type=int, nargs="+", default=[300_000, 3_000_000])
    options, rng = parser.parse_args(), np.random.default_rng(0)
    mixed = _numbers(100_000, 14).assign(**{f"c{k}": rng.choice(list("abcdefg"), 100_000) for k in range(6)})
    _parsing("20 mixed columns", mixed, 1)
    _parsing("20 mixed columns", mixed, len(mixed))
    _parsing("1,900 numeric columns", _numbers(50, 1900), 1)
    table = pd.read_csv(options.table, dtype=str)
    for rows in options.rows:
        with TemporaryDirectory() as folder, ProcessPoolExecutor(max_tasks_per_child=1) as pool:
            _write_like(table, rows, path := Path(folder) / "table.csv")
            figures = pool.submit(_preparing, path, options.target).result()
        print(f"prepare {rows:,} x {table.shape[1]}: {figures}")


if __name__ == "__main__":
    main()
