"""CPU time to read a table and to parse new rows, beside pandas and scikit-learn on the same data.

python -m benchmarks.reading [--rows 1000000]
"""

import argparse
import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OrdinalEncoder

from evo_core.data.inference import infer_schema
from evo_core.data.parse import parse_rows
from evo_core.io.settings import TableSettings
from evo_core.io.sources import read_source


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


def main() -> None:
    """Print each time beside its peer's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the CSV file")
    rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    mixed = _numbers(100_000, 14).assign(**{f"c{k}": rng.choice(list("abcdefg"), 100_000) for k in range(6)})
    _parsing("20 mixed columns", mixed, 1)
    _parsing("20 mixed columns", mixed, len(mixed))
    _parsing("1,900 numeric columns", _numbers(50, 1900), 1)
    with TemporaryDirectory() as folder:
        header, block = _numbers(10_000, 50).to_csv(index=False).split("\n", 1)
        with (path := Path(folder) / "table.csv").open("w") as file:
            file.writelines([header + "\n", *[block] * (rows // 10_000)])
        ours = _seconds(lambda: infer_schema(read_source(str(path), TableSettings()), TableSettings()))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        theirs = _seconds(lambda: pd.read_csv(path))
    print(f"read and infer {rows:,} x 50 numbers: {ours:.1f} s, {peak:.1f} GB; read_csv {theirs:.1f} s")


if __name__ == "__main__":
    main()
