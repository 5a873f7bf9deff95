"""The features as values of an ONNX graph. A function mirrors the one that its docstring names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from evo_core.data.encoding import FARTHEST, SQUASH, Coding
from evo_core.learners.layout import Layout
from evo_core.onnx_graph import Tensor, concatenate
from evo_core.types import Floats, Indices

_MARCH_OF_YEAR_0 = 719_468  # days before 1970


@dataclass(frozen=True, eq=False)
class TensorRows:
    """What `FeatureRows` holds, as tensors of a graph.

    Args:
        layout: What each feature is.
        x: (rows, features), float32.
    """

    layout: Layout
    x: Tensor

    @classmethod
    def of(cls, layout: Layout, values: Tensor, constructed: Sequence[Tensor] = ()) -> Self:
        """Return the rows that `Layout.features` gives.

        Args:
            layout: What each feature is.
            values: Parsed rows.
            constructed: Each formula's numbers.
        """
        parts, codings = [], layout.table.encoder.codings
        if len(layout.numbers):
            parts.append(_scaled(values.take(layout.numbers), [codings[at] for at in layout.numbers]))
        if len(layout.categories):
            categories = values.take(layout.categories)
            parts.append(categories.where(categories < 0, np.nan))
        if len(layout.dates):
            parts.append(date_parts(values.take(layout.dates)))
        if constructed:
            parts.append(_scaled(concatenate(constructed).astype(float), layout.constructed))
        return cls(layout, concatenate(parts).astype(np.float32))

    @cached_property
    def units(self) -> Tensor:
        """(rows, units), float64: with the commonest categories one-hot, and then NaN for the targets."""
        layout, x, encoded = self.layout, self.x, self.layout.encoded
        features, places, one_hots = layout.unit_places
        parts = [x.take(features)] if len(features) else []
        for feature, column in enumerate(layout.categories.tolist(), len(layout.numbers)):
            coding = encoded.encoder.codings[column]
            # Only the coded categories get a row of the table: there may be a million others.
            rows = np.full(layout.levels[feature] + 1, len(coding.categories) + 1)
            rows[:-1], rows[list(coding.categories)] = (
                len(coding.categories),
                np.arange(len(coding.categories)),
            )
            table = coding.encode(np.array([*coding.categories, max(coding.categories) + 1, np.nan]))
            parts.append(x.like(table).take(x.graph.integers(rows).take(x.take(feature).filled(-1)), axis=0))
        parts.append(x.slice(0, 1) * np.full(encoded.is_target.sum(), np.nan))
        order = np.concatenate([places, one_hots, np.flatnonzero(encoded.is_target)])
        return concatenate(parts).take(order.argsort()).astype(float)


def with_indicators(rows: Tensor, watched: Indices, fill: Floats | float = 0.0) -> Tensor:
    """`encoded_schema.with_indicators`"""
    indicators = [rows.take(watched).isnan().astype(rows.dtype)] if len(watched) else []
    return concatenate([rows.filled(fill), *indicators])


def first_of_march(years: Tensor) -> Tensor:
    """In days since 1970."""
    return 365 * years + years // 4 - years // 100 + years // 400 - _MARCH_OF_YEAR_0


def date_parts(days: Tensor) -> Tensor:
    """`layout.date_parts`: (rows, dates) -> (rows, dates × 4)"""
    whole = days.op("Floor")
    years = (whole + (_MARCH_OF_YEAR_0 + 2)) // 365.2425  # from March, and at most one too many
    years = years.where(first_of_march(years) > whole, years - 1)
    since_march = whole - first_of_march(years)
    in_month = since_march - (153 * ((5 * since_march + 2) // 153) + 2) // 5
    in_year = (whole - first_of_march(years - 1)).where(since_march > 305, since_march) - 306
    shares = [in_year / 365, in_month / 30, (whole + 3) % 7 / 6, days - whole]
    return (3 * concatenate([share.unsqueeze() for share in shares]) - 1.5).reshape(0, -1)


def _scaled(numbers: Tensor, codings: Sequence[Coding]) -> Tensor:
    """`Encoder.encode` of numbers, in float64 as there, so that each falls on the same side of every edge."""
    units = (numbers - [each.centres[0] for each in codings]) / [each.scale for each in codings]
    units, graph = units.clip(-FARTHEST, FARTHEST), numbers.graph
    if any(is_squashed := [each.squashed for each in codings]):
        size = units.op("Abs") / SQUASH  # runtimes have `Asinh` for float32 alone
        squashed = SQUASH * units.op("Sign") * (size + (size * size + 1).op("Sqrt")).op("Log")
        units = units.where(graph.constant(is_squashed, bool), squashed.where(units.isnan(), np.nan))
    if any(is_flat := [each.degenerate is not None for each in codings]):
        known, missing = np.hstack([each.encode(np.array([0, np.nan])) for each in codings])
        units = units.where(graph.constant(is_flat, bool), units.like(known).where(units.isnan(), missing))
    return units
