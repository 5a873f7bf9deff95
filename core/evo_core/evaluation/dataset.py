"""An encoded table, ready for a search: what the driver and every worker share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.splits import Fold, SplitSettings
from evo_core.evaluation.serialisation import pack, unpack
from evo_core.evaluation.validation import CrossValidation, draw_folds, fold_stream
from evo_core.types import Floats, Indices, Record

Settings = TypeVar("Settings", bound=Record, covariant=True)


@dataclass(frozen=True)
class Dataset(Generic[Settings]):
    """The rows of a search, without the test rows. The fields that a subclass adds are stored too."""

    settings: Settings  # the config's `model` section, with its defaults filled in
    split: SplitSettings
    seed: int
    encoded: EncodedSchema
    rows: Floats  # (rows, units), float32, NaN where a value is missing
    keys: Indices  # (rows,) from `split_keys`; only `positions` reads them
    format: int = field(default=2, kw_only=True)  # a search of format 1 goes on scoring as it began

    def folds(self, count: int | None, final: bool = False) -> list[Fold]:
        """Draw folds, which depend on the run's seed alone.

        Args:
            count: The number of folds; 1 or None is a holdout set.
            final: Whether they are the finalists', which differ from the search's.
        """
        return draw_folds(self.keys, count or 1, self.split, fold_stream(self.seed, final), final)

    def truth(self, folds: Sequence[Fold]) -> Floats | Indices:
        """The answers that out-of-fold predictions are measured against.

        Args:
            folds: Their validation rows are taken in turn.

        Returns:
            Class indices (rows,), or values (targets, rows).
        """
        return self.encoded.truth(self.rows)[..., np.concatenate([fold.validation for fold in folds])]

    def cross_validation(self, count: int | None, final: bool = False) -> CrossValidation:
        """Folds with their true answers.

        Args:
            count: The number of folds; 1 or None is a holdout set.
            final: Whether they are the finalists', which differ from the search's.
        """
        folds = self.folds(count, final)
        return CrossValidation(self.encoded, folds, self.truth(folds))

    def to_bundle(self, **meta: object) -> Bundle:
        """The stored form.

        Args:
            **meta: Further JSON values to store.
        """
        bundle = pack(self)
        return Bundle({**meta, **bundle.meta}, bundle.arrays)

    @classmethod
    def from_bundle(cls, bundle: Bundle, settings: type[Record]) -> Self:
        """Open a stored dataset.

        Args:
            bundle: What `to_bundle` returned.
            settings: The class of its settings.
        """
        stored = settings.model_validate(bundle.meta["settings"])
        return unpack(cls, bundle, settings=stored, format=bundle.meta.get("format", 1))
