"""Parquet files."""

from pathlib import Path

import pandas as pd

from evo_core.data.limits import check_size
from evo_core.data.settings import ReadOptions
from evo_core.errors import UserError


def read_parquet(path: Path, options: ReadOptions) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as stream:
            file = pq.ParquetFile(stream)
            check_size(file.metadata.num_rows, len(file.schema_arrow))
            # Nullable integers, or one hole would turn long IDs into floats.
            frame: pd.DataFrame = file.read().to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    except pa.ArrowException as error:
        raise UserError(f"{path} can't be read as Parquet: {error}") from None
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)
