"""What each of a table's columns can be in a formula."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evo_core.data.schema import Column
from evo_core.features.formulas import DatePart, Part
from evo_core.features.keys import Hasher
from evo_core.features.slots import Levels
from evo_core.features.source import Sample, Source

BINS = (4, 8, 16, 32, 64, 128)
FEW_LEVELS = 32  # learners cope with so many categories on their own
LEAST_SEEN = 0.1  # the share of new rows whose key must be known


@dataclass(frozen=True, eq=False)
class Profile:
    """It never reads the target."""

    source: Source
    may_hash_cells: bool

    @classmethod
    def of(cls, source: Source, may_hash_cells: bool) -> "Profile":
        return source.remembered(("profile", may_hash_cells), lambda: cls(source, may_hash_cells))

    @cached_property
    def sample(self) -> Sample:
        return self.source.sample(np.arange(len(self.source.values)))

    def levels(self, *key: Part) -> int:
        """How many values a key takes."""
        return self._measured(key)[0]

    def seen(self, *key: Part) -> float:
        """The share of held-out rows whose key is among the training rows'."""
        return self._measured(key)[1]

    def _measured(self, key: tuple[Part, ...]) -> tuple[int, float]:
        def measure() -> tuple[int, float]:
            levels = Levels.of(Hasher.of([key], self.source)(self.source.values, self.sample.rows)[:, 0])
            if not self.sample.folds:
                return len(levels.hashes), 0.0
            fold = self.sample.folds[-1]
            counts = levels.place(fold.train).counts[levels.codes[fold.validation]]
            return len(levels.hashes), float(np.mean(counts > 0))

        return self.source.remembered(key, measure)

    @cached_property
    def parts(self) -> dict[str, list[Part]]:
        """The ways in which each column can be part of a key. Its own values, if they recur, come first."""
        ways = {column.name: self._ways(column) for column in self.source.schema.features}
        return {name: parts for name, parts in ways.items() if parts}

    @cached_property
    def plain(self) -> list[Part]:
        """Each column once, as it best goes into a cross: a number of many values in a few bins."""
        few = [next((way for way in ways if way.how == 8), ways[0]) for ways in self.parts.values()]
        own = [ways[0] for ways in self.parts.values()]
        return [a if self.levels(a) <= FEW_LEVELS else b for a, b in zip(own, few, strict=True)]

    @cached_property
    def numbers(self) -> list[str]:
        """The columns that have enough values to compute with."""
        names = [column.name for column in self.source.schema.features if column.kind == "numeric"]
        return [name for name in names if self.levels(Part(column=name)) > 3]

    def _ways(self, column: Column) -> list[Part]:
        own = Part(column=column.name)
        if column.kind != "numeric":
            ways, rare = [own], Part(column=column.name, how="rare")
            cells = self.source.values[self.sample.rows, self.source.indices[column.name]]
            # Hashed cells cost a model its export, so they must tell of many rows that the others do not.
            if (
                self.may_hash_cells
                and (cells < 0).any()
                and self.seen(rare) - np.mean(~(cells < 0)) > LEAST_SEEN
            ):
                ways = [rare]
        else:
            dated: tuple[DatePart, ...] = ("date", "year", "month", "day", "weekday", "hour")
            ways = [Part(column=column.name, how=how) for how in dated] if column.is_date else [own]
            ways += [Part(column=column.name, how=bins) for bins in BINS if 2 * bins <= self.levels(own)]
        return [
            way
            for way in ways
            if isinstance(way.how, int) or (self.levels(way) > 1 and self.seen(way) >= LEAST_SEEN)
        ]
