"""The ratio, product, sum or difference of two numbers."""

from dataclasses import dataclass
from operator import add, mul, sub, truediv
from typing import Self

import numpy as np

from evo_core.data.texts import Texts
from evo_core.features.fitted import Fitted
from evo_core.features.formulas import Arithmetic, Operator
from evo_core.features.source import Sample, Source
from evo_core.features.statistics import LARGEST
from evo_core.onnx_graph import Tensor
from evo_core.types import Floats

_OPERATORS = {"ratio": truediv, "product": mul, "sum": add, "difference": sub}


@dataclass(frozen=True, eq=False)
class Operation(Fitted):
    """What is undefined or enormous, as after a division by zero, is missing."""

    operator: Operator
    operands: tuple[int, int]

    @classmethod
    def fit(cls, formula: Arithmetic, source: Source, sample: Sample) -> tuple[Self, Floats]:
        left, right = (source.indices[name] for name in formula.operands)
        fitted = cls(str(formula), formula.operator, (left, right))
        return fitted, fitted._of(source.values[sample.rows, left], source.values[sample.rows, right])

    @property
    def width(self) -> int:
        return 1

    def transform(self, values: Floats, texts: Texts) -> Floats:
        return self._of(*values.T[list(self.operands)])

    def _of(self, left: Floats, right: Floats) -> Floats:
        with np.errstate(all="ignore"):
            result = _OPERATORS[self.operator](left, right)
        return np.where(np.abs(result) > LARGEST, np.nan, result).astype(np.float32)[:, None]

    def onnx(self, values: Tensor) -> Tensor:
        result: Tensor = _OPERATORS[self.operator](*(values.take([index]) for index in self.operands))
        return result.where(result.op("Abs") > LARGEST, np.nan).astype(np.float32)
