"""One table, coded and ready for a search: what the driver and every worker share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from core.bundle import Bundle
from core.causal.genome import INPUT, OUTPUT, Genome
from core.causal.settings import CausalSettings, DefaultSettings, PaperSettings
from core.tables.splits import SplitSettings
from core.types import Floats, Indices, Mask
from core.units import Units

Settings = TypeVar("Settings", bound=CausalSettings, covariant=True)


def sides(units: Units, genomes: Sequence[Genome]) -> tuple[Mask, Mask]:
    """Which units are inputs and which are outputs, each (genomes, units)."""
    text = "".join(genome.roles + genome.sides for genome in genomes)
    letters = np.frombuffer(text.encode(), np.uint8).reshape(len(genomes), -1)[:, units.owners]
    return letters == ord(INPUT), letters == ord(OUTPUT)


@dataclass(frozen=True)
class Problem(Generic[Settings]):
    settings: Settings
    split: SplitSettings
    seed: int
    units: Units
    rows: Floats  # (rows, units), float32, NaN for unknown; the test rows are not among them
    keys: Indices  # (rows,) what `splits.positions` needs

    def to_bundle(self) -> Bundle:
        meta = {
            "protocol": "paper" if isinstance(self.settings, PaperSettings) else "default",
            "settings": self.settings.model_dump(mode="json"),
            "split": self.split.model_dump(mode="json"),
            "seed": self.seed,
            **self.units.to_meta(),
        }
        return Bundle(meta, {"rows": self.rows, "keys": self.keys})


def open_problem(bundle: Bundle) -> Problem[Any]:
    meta = bundle.meta
    settings = PaperSettings if meta["protocol"] == "paper" else DefaultSettings
    return Problem(
        settings.model_validate(meta["settings"]),
        SplitSettings.model_validate(meta["split"]),
        meta["seed"],
        Units.from_meta(meta),
        bundle.arrays["rows"],
        bundle.arrays["keys"],
    )
