"""One table, coded and ready for a search: what the driver and every worker share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.splits import SplitSettings
from evo_core.families.causal.genome import INPUT, OUTPUT, Genome
from evo_core.families.causal.settings import CausalSettings, DefaultSettings, PaperSettings
from evo_core.types import Floats, Indices, Mask

Settings = TypeVar("Settings", bound=CausalSettings, covariant=True)


def sides(units: EncodedSchema, genomes: Sequence[Genome]) -> tuple[Mask, Mask]:
    """Which units are inputs and which are outputs, each (genomes, units)."""
    text = "".join(genome.roles + genome.sides for genome in genomes)
    letters = np.frombuffer(text.encode(), np.uint8).reshape(len(genomes), -1)[:, units.owners]
    return letters == ord(INPUT), letters == ord(OUTPUT)


@dataclass(frozen=True)
class Dataset(Generic[Settings]):
    settings: Settings
    split: SplitSettings
    seed: int
    units: EncodedSchema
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


def open_dataset(bundle: Bundle) -> Dataset[Any]:
    meta = bundle.meta
    settings = PaperSettings if meta["protocol"] == "paper" else DefaultSettings
    return Dataset(
        settings.model_validate(meta["settings"]),
        SplitSettings.model_validate(meta["split"]),
        meta["seed"],
        EncodedSchema.from_meta(meta),
        bundle.arrays["rows"],
        bundle.arrays["keys"],
    )
