"""What every fitted column can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from evo_core.bundle import Bundle
from evo_core.data.texts import Texts
from evo_core.features.formulas import Formula, parse
from evo_core.features.source import Source
from evo_core.onnx_graph import Tensor
from evo_core.serialisation import pack, unpack
from evo_core.types import Floats, Indices


@dataclass(frozen=True, eq=False)
class Fitted(ABC):
    """A constructed column for new rows. It holds none of the rows that it was fitted on."""

    spelling: str = field(metadata={"key": "formula"})

    @cached_property
    def formula(self) -> Formula:
        return parse(self.spelling)

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def transform(self, values: Floats, texts: Texts) -> Floats:
        """From parsed rows to float32 (rows, width)."""

    @abstractmethod
    def onnx(self, values: Tensor) -> Tensor:
        """`transform` as nodes of a graph."""

    def on(self, source: Source, rows: Indices) -> Floats:
        """`transform` for rows of a source that it was not fitted on."""
        return self.transform(source.values[rows], Texts())

    def to_bundle(self) -> Bundle:
        return pack(self)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        return unpack(cls, bundle)
