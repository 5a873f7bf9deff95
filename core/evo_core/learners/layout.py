"""How a table's columns become the features that every learner reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import Coding, Encoder
from evo_core.data.schema import Column
from evo_core.types import Floats, Indices

DATE_PARTS = 4
MOST_LEVELS = 4096  # a column with more categories reaches a learner only through constructed columns


@dataclass(frozen=True)
class Layout:
    """The features, in this order: scaled numbers, categories by their index, each date's place in the year,
    the month, the week and the day, and the constructed numbers. NaN is a missing or a rare value.

    Args:
        table: The table's own columns, and their encoding.
        constructed: The scaling of each constructed number.
    """

    table: EncodedSchema
    constructed: tuple[Coding, ...] = ()

    @cached_property
    def encoded(self) -> EncodedSchema:
        """The table's encoding, with each constructed number as one more numeric column."""
        schema, codings, count = (
            self.table.schema,
            self.table.encoder.codings,
            len(self.table.schema.features),
        )
        added = (Column(name=f"constructed {at}", kind="numeric") for at in range(len(self.constructed)))
        return EncodedSchema(
            schema.model_copy(update={"features": (*schema.features, *added)}),
            Encoder(codings=(*codings[:count], *self.constructed, *codings[count:])),
        )

    @cached_property
    def numbers(self) -> Indices:
        """The table's numeric columns."""
        return np.flatnonzero([column.kind == "numeric" for column in self.table.schema.features])

    @cached_property
    def categories(self) -> Indices:
        """The table's other columns. Of a text, only cells that recur are categories."""
        return np.flatnonzero([column.kind != "numeric" for column in self.table.schema.features])

    @cached_property
    def dates(self) -> Indices:
        """The table's columns of dates."""
        return np.flatnonzero([column.is_date for column in self.table.schema.features])

    @cached_property
    def owners(self) -> Indices:
        """(features,) the column of `encoded` that each comes from."""
        added = len(self.table.schema.features) + np.arange(len(self.constructed))
        return np.concatenate([self.numbers, self.categories, self.dates.repeat(DATE_PARTS), added])

    @cached_property
    def levels(self) -> Indices:
        """(features,) the number of categories; 0 for a number."""
        counts = [max(len(c.categories), c.kind != "numeric") for c in self.encoded.schema.features]
        return np.array(counts, np.intp)[self.owners]

    def with_role(self, roles: str, letter: str) -> Indices:
        """Return the features whose columns have a role.

        Args:
            roles: A letter for each feature column of `encoded`.
            letter: The role to look for.
        """
        has_role = np.frombuffer(roles.encode(), np.uint8)[self.owners] == ord(letter)
        return np.flatnonzero(has_role & (self.levels <= MOST_LEVELS))

    def features(self, values: Floats, constructed: Floats | None = None) -> Floats:
        """Return the features (rows, features), as float32.

        Args:
            values: Parsed rows.
            constructed: (rows, constructed numbers), not yet scaled.
        """
        categories = values[:, self.categories]
        parts = [
            self._of_numbers.encode(values[:, self.numbers]) if len(self.numbers) else values[:, :0],
            np.where(categories < 0, np.nan, categories),
            date_parts(values[:, self.dates]).reshape(len(values), DATE_PARTS * len(self.dates)),
        ]
        if self.constructed and constructed is not None:
            parts.append(self._of_constructed.encode(constructed))
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def units(self, x: Floats) -> Floats:
        """Return features as the units of `encoded`, in which a category is one-hot and the targets are NaN.

        Args:
            x: (rows, features)
        """
        units = np.full((len(x), len(self.encoded.owners)), np.nan, np.float32)
        features, places, one_hots = self.unit_places
        units[:, places] = x[:, features]
        if len(self.categories):
            start = len(self.numbers)
            units[:, one_hots] = self._of_categories.encode(x[:, start : start + len(self.categories)])
        return units

    @cached_property
    def unit_places(self) -> tuple[Indices, Indices, Indices]:
        """The features that are units as they are, those units, and the categories' units."""
        added = np.arange(len(self.owners) - len(self.constructed), len(self.owners))
        features, owners = np.append(np.arange(len(self.numbers)), added), self.encoded.owners
        return (
            features,
            owners.searchsorted(self.owners[features]),
            np.flatnonzero(np.isin(owners, self.categories)),
        )

    @cached_property
    def _of_numbers(self) -> Encoder:
        return Encoder(codings=tuple(self.table.encoder.codings[at] for at in self.numbers))

    @cached_property
    def _of_categories(self) -> Encoder:
        return Encoder(codings=tuple(self.table.encoder.codings[at] for at in self.categories))

    @cached_property
    def _of_constructed(self) -> Encoder:
        return Encoder(codings=self.constructed)


def date_parts(days: Floats) -> Floats:
    """(...) -> (..., 4), each from about -1.5 to 1.5."""
    if not days.size:
        return np.empty((*days.shape, DATE_PARTS))
    whole = np.floor(days)
    stamps = np.nan_to_num(whole).astype(np.int64).astype("datetime64[D]")
    since = [(stamps - stamps.astype(f"datetime64[{unit}]")).astype(float) + 0 * days for unit in "YM"]
    shares = [since[0] / 365, since[1] / 30, (whole + 3) % 7 / 6, days - whole]  # 1970 began on a Thursday
    return np.asarray(3 * np.stack(shares, axis=-1) - 1.5)


def knots(values: Floats, count: int) -> Floats:
    """Up to `count` + 1 quantiles, half of them of the distinct values, so that a long tail gets some too."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) <= count + 1:
        return distinct
    pooled = np.sort(np.concatenate([known, distinct.repeat(len(known) // len(distinct))]))
    return np.unique(pooled[np.linspace(0, len(pooled) - 1, count + 1).astype(np.intp)])
