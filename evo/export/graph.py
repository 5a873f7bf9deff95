"""Writes an ONNX graph from arithmetic that reads like NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

OPSET, TEXT_OPSET = 18, 20  # the second can take strings apart
BLOCK_ROWS = 128


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. An array or a number beside it becomes a constant of its type."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    __array_ufunc__ = None  # so that `array * tensor` is left to this class

    def op(self, kind: str, *others: Operand, to_type: DTypeLike | None = None, **attributes: Any) -> Tensor:
        """The result of the operator `kind`, of this tensor's type unless `to_type` is given."""
        return self.graph.node(kind, [self, *map(self.like, others)], [to_type or self.dtype], **attributes)[
            0
        ]

    def like(self, other: Operand) -> Tensor:
        """`other` as a tensor."""
        return other if isinstance(other, Tensor) else self.graph.constant(other, self.dtype)

    def __add__(self, other: Operand) -> Tensor:
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> Tensor:
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.op("Div", other)

    def __floordiv__(self, other: Operand) -> Tensor:
        return (self / other).op("Floor")

    def __mod__(self, other: Operand) -> Tensor:
        return self - self // other * other

    def __matmul__(self, other: Operand) -> Tensor:
        return self.op("MatMul", other)

    def __neg__(self) -> Tensor:
        return self.op("Neg")

    def __gt__(self, other: Operand) -> Tensor:
        return self.op("Greater", other, to_type=bool)

    def __lt__(self, other: Operand) -> Tensor:
        return self.op("Less", other, to_type=bool)

    def __rsub__(self, other: ArrayLike) -> Tensor:
        return self.like(other) - self

    def __radd__(self, other: ArrayLike) -> Tensor:
        return self + other

    def __rmul__(self, other: ArrayLike) -> Tensor:
        return self * other

    def astype(self, dtype: DTypeLike) -> Tensor:
        """A cast."""
        return self if self.dtype == dtype else self.op("Cast", to_type=dtype, to=element_type(dtype))

    def isnan(self) -> Tensor:
        """Which elements are NaN."""
        return self.op("IsNaN", to_type=bool)

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """This, but `other` where the condition holds."""
        return self.graph.node("Where", [condition, self.like(other), self], [self.dtype])[0]

    def filled(self, fill: Operand = 0) -> Tensor:
        """With `fill` in place of NaN."""
        return self.where(self.isnan(), fill)

    def clip(self, low: Operand, high: Operand = np.inf) -> Tensor:
        """Like NumPy's, it keeps NaN, which ONNX's own `Clip` leaves to the runtime."""
        return self.where(self < low, low).where(self > high, high)

    def take(self, indices: Operand, axis: int = -1) -> Tensor:
        """As `numpy.take`."""
        return self.op("Gather", self.graph.integers(indices), axis=axis)

    def slice(self, start: int, stop: Tensor | int, axis: int = -1) -> Tensor:
        """A range along one axis."""
        bounds = ([start], stop if isinstance(stop, Tensor) else [stop], [axis])
        return self.op("Slice", *map(self.graph.integers, bounds))

    def reshape(self, *shape: Tensor | int) -> Tensor:
        """A size of 0 keeps that axis as it is."""
        sizes = [self.graph.integers(size if isinstance(size, Tensor) else [size]) for size in shape]
        return self.op("Reshape", concatenate(sizes))

    def unsqueeze(self, axis: int = -1) -> Tensor:
        """With a new axis of size 1."""
        return self.op("Unsqueeze", self.graph.integers([axis]))

    def sum(self, axis: int = -1, keepdims: bool = False) -> Tensor:
        """As `numpy.sum`."""
        return self.op("ReduceSum", self.graph.integers([axis]), keepdims=int(keepdims))

    def softmax(self) -> Tensor:
        """Along the last axis."""
        return self.op("Softmax", axis=-1)

    def mapped(self, table: dict[str, int], default: int) -> Tensor:
        """The integer that `table` has for each string."""
        entries = {"keys_strings": list(table), "values_int64s": list(table.values())}
        return self.op(
            "LabelEncoder", to_type=np.int64, domain="ai.onnx.ml", default_int64=default, **entries
        )


Operand = Tensor | ArrayLike


def concatenate(parts: Sequence[Tensor], axis: int = -1) -> Tensor:
    """As `numpy.concatenate`."""
    return parts[0].op("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


def mean(parts: Sequence[Tensor]) -> Tensor:
    """Element by element."""
    return sum(parts[1:], parts[0]) / len(parts)


def element_type(dtype: DTypeLike) -> int:
    """ONNX's number for a NumPy type. Strings are objects."""
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """The nodes and constants so far."""

    def __init__(self, reserved: Collection[str]) -> None:
        self.opset, self.constant_bytes = OPSET, 0
        self._names = (name for number in count() if (name := f"_{number}") not in reserved)
        self._nodes: list[onnx.NodeProto] = []
        self._casts: list[onnx.NodeProto] = []
        self._arrays: list[onnx.TensorProto] = []
        self._constants: dict[object, Tensor] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, meaning: str) -> Tensor:
        """Declare an input of the shape (rows,)."""
        self._inputs.append(helper.make_tensor_value_info(name, element_type(dtype), ["rows"], meaning))
        return Tensor(self, name, np.dtype(dtype))

    def output(self, name: str, value: Tensor, *width: int) -> None:
        """Declare an output of the shape (rows, *width)."""
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element_type(value.dtype), ["rows", *width]))

    def node(
        self, kind: str, inputs: Sequence[Tensor], dtypes: Sequence[DTypeLike], **attributes: Any
    ) -> list[Tensor]:
        """Add an operator, and return its results, whose types are `dtypes`."""
        results = [Tensor(self, next(self._names), np.dtype(dtype)) for dtype in dtypes]
        taken, given = ([each.name for each in side] for side in (inputs, results))
        self._nodes.append(helper.make_node(kind, taken, given, **attributes))
        return results

    def constant(self, values: Any, dtype: DTypeLike = float) -> Tensor:
        """Equal constants are stored once, and a large one in 32 bits if that loses nothing."""
        array = np.asarray(values, dtype)
        key = (array.dtype, array.shape, tuple(array.flat) if array.dtype == object else array.tobytes())
        if key not in self._constants:
            name, stored = next(self._names), _narrowed(array)
            self._arrays.append(numpy_helper.from_array(stored, name))
            self.constant_bytes += stored.nbytes
            if stored is not array:
                narrow, name = name, next(self._names)
                self._casts.append(helper.make_node("Cast", [narrow], [name], to=element_type(dtype)))
            self._constants[key] = Tensor(self, name, array.dtype)
        return self._constants[key]

    def integers(self, values: Operand) -> Tensor:
        """Indices, sizes or axes."""
        return values.astype(np.int64) if isinstance(values, Tensor) else self.constant(values, np.int64)

    def in_blocks(self, work: Callable[[Tensor], Tensor], x: Tensor, width: int, outputs: int) -> Tensor:
        """`work` a block of rows at a time, so that memory does not grow with rows times trees or neighbours.

        It takes (rows, width) to (rows, outputs).
        """
        rows = x.op("Shape", to_type=np.int64, end=1)
        some = rows.op("Max", [1])
        blocks = (some + (BLOCK_ROWS - 1)) / BLOCK_ROWS
        size = (some + blocks - 1) / blocks
        padding = concatenate([self.integers([0, 0]), blocks * size - rows, self.integers([0])])
        padded = concatenate([x, x.like(np.zeros((1, width)))], axis=0)  # `Pad` refuses a table without rows
        padded = padded.op("Pad", padding).slice(0, blocks * size, axis=0).reshape(blocks, size, width)

        outer, self._nodes = self._nodes, []
        block = Tensor(self, next(self._names), x.dtype)
        result = work(block)
        taken, given = (
            [helper.make_tensor_value_info(each.name, element_type(each.dtype), ["block", columns])]
            for each, columns in ((block, width), (result, outputs))
        )
        body, self._nodes = helper.make_graph(self._nodes, "block", taken, given), outer
        results = padded.op("Scan", to_type=result.dtype, body=body, num_scan_inputs=1)
        return results.reshape(-1, outputs).slice(0, rows, axis=0)

    def model(self) -> onnx.ModelProto:
        """The finished model."""
        graph = helper.make_graph(self._casts + self._nodes, "evo", self._inputs, self._outputs, self._arrays)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="causal-evo")


def _narrowed(array: np.ndarray) -> np.ndarray:
    if array.size > 16 and array.dtype in (np.float64, np.int64):
        with np.errstate(over="ignore"):
            narrow = array.astype(f"{array.dtype.kind}4")
        if np.array_equal(narrow, array, equal_nan=True):
            return narrow
    return array
