"""Records and other libraries' tables as pandas frames."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import pandas as pd

from evo_core.errors import UserError
from evo_core.io.limits import check_size

Records = Sequence[Mapping[str, object]]


def to_pandas(table: object) -> pd.DataFrame | None:
    """Any library's table, records or a dict of columns as a DataFrame; None for others, such as arrays."""
    if isinstance(table, pd.DataFrame):
        return table
    if (records := as_records(table)) is not None:
        return records_frame(records)
    if isinstance(table, Mapping):
        if len(set(map(len, table.values()))) > 1:
            raise UserError("The columns differ in length.")
        return pd.DataFrame(dict(table))
    import narwhals as nw

    try:
        frame = nw.from_native(cast(Any, table), pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        elif not isinstance(frame, nw.DataFrame):
            if not (hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema")):
                return None
            frame = nw.from_arrow(cast(Any, table), backend="pyarrow")
        return pd.DataFrame({series.name: _to_series(series) for series in frame.iter_columns()}, copy=False)
    except ImportError:
        raise UserError("Polars and Arrow tables need pyarrow: install `causal-evo[files]`.") from None
    except nw.exceptions.DuplicateError as error:
        raise UserError(f"Give each column a name of its own. {error}") from None


def _to_series(series: Any) -> pd.Series:
    import narwhals as nw
    import pyarrow as pa

    if series.dtype in (nw.Object, nw.Int128, nw.UInt128):  # Arrow would get addresses, or refuse
        return pd.Series(series.to_list(), dtype=object)
    if series.dtype in (nw.Categorical, nw.Enum) and series.implementation.is_polars():
        return _to_series(series.cast(nw.String)).astype("category")  # older pyarrow fails on their codes
    # Nullable types, or one missing value would turn long IDs into floats and flags into objects.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return cast(pd.Series, series.to_arrow().to_pandas(types_mapper=nullable.get))


def as_records(table: object) -> Records | None:
    """One record or a list of them as a list; None for anything else, such as a dict of columns."""
    if isinstance(table, Mapping):
        are_cells = (
            isinstance(cell, Mapping) or not pd.api.types.is_list_like(cell) for cell in table.values()
        )
        return [table] if any(are_cells) else None
    is_list = isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table)
    return cast(Records, table) if is_list else None


def records_frame(records: Records) -> pd.DataFrame:
    """Records as a frame. A nested one gives columns such as `address.city`."""
    rows, names = list(map(dict, records)), dict[str, object]()
    for start in range(0, len(rows), 1000):  # in parts, so that too many columns are refused early
        names |= dict.fromkeys(pd.json_normalize(rows[start : start + 1000]).columns, "")
        check_size(len(rows), len(names))
    # A last row of text keeps each cell's own type, where one missing value would turn long IDs into floats.
    return pd.json_normalize([*rows, names]).iloc[:-1]
