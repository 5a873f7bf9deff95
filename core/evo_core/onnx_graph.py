"""NumPy's spelling for ONNX operators, so that a learner's graph reads like its `predict`.

onnxscript builds the graph and infers its types. It is imported only when a `Graph` is made.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

if TYPE_CHECKING:
    from onnx_ir import DataType, Value

ML = "ai.onnx.ml"
OPSETS = {"": 20, ML: 3}
IR_VERSION = 9


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in an ONNX graph. An array or a number beside it becomes a constant of its type."""

    graph: Graph
    value: Value

    __array_ufunc__ = None  # so that `array * tensor` is left to this class

    @property
    def dtype(self) -> np.dtype[Any]:
        """Strings are objects."""
        assert self.value.dtype is not None, f"ONNX finds no type for {self.value.producer()}"
        return self.value.dtype.numpy()

    def op(self, kind: str, *others: Operand, **attributes: Any) -> Tensor:
        """The result of any ONNX operator, such as `x.op("Relu")`, with this as its first input."""
        return self.graph.node(kind, [self, *map(self.like, others)], **attributes)[0]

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
        return self.op("Greater", other)

    def __lt__(self, other: Operand) -> Tensor:
        return self.op("Less", other)

    def __rsub__(self, other: ArrayLike) -> Tensor:
        return self.like(other) - self

    def __radd__(self, other: ArrayLike) -> Tensor:
        return self + other

    def __rmul__(self, other: ArrayLike) -> Tensor:
        return self * other

    def astype(self, dtype: DTypeLike) -> Tensor:
        """A cast."""
        return self if self.dtype == dtype else self.op("Cast", to=_element_type(dtype))

    def isnan(self) -> Tensor:
        """Which elements are NaN."""
        return self.op("IsNaN")

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """This, but `other` where the condition holds."""
        return condition.op("Where", self.like(other), self)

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
        return self.op("LabelEncoder", _domain=ML, _version=OPSETS[ML], default_int64=default, **entries)

    def matches(self, pattern: str) -> Tensor:
        """Which strings match a regular expression of RE2 as a whole."""
        return self.op("RegexFullMatch", pattern=pattern)


Operand = Tensor | ArrayLike


def concatenate(parts: Sequence[Tensor], axis: int = -1) -> Tensor:
    """As `numpy.concatenate`."""
    return parts[0].op("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


def mean(parts: Sequence[Tensor]) -> Tensor:
    """Element by element."""
    return sum(parts[1:], parts[0]) / len(parts)


class Graph:
    """An onnxscript builder that takes and gives tensors."""

    def __init__(self) -> None:
        from onnxscript import GraphBuilder, ir

        self._builder = GraphBuilder(ir.Graph([], [], nodes=[], opset_imports=dict(OPSETS), name="evo"))

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str], meaning: str = "") -> Tensor:
        """Declare an input."""
        value = self._builder.input(name, _element_type(dtype), shape)
        value.doc_string = meaning
        return Tensor(self, value)

    def node(self, kind: str, inputs: Sequence[Tensor], outputs: int = 1, **attributes: Any) -> list[Tensor]:
        """Add an operator, and return its results."""
        add = getattr(self._builder.op, kind)
        results = add(*(each.value for each in inputs), _outputs=outputs, **attributes)
        return [Tensor(self, each) for each in (results if outputs > 1 else [results])]

    def constant(self, values: Any, dtype: DTypeLike = float) -> Tensor:
        """An array. A large one is stored in 32 bits if that loses nothing."""
        from onnxscript import ir

        array, root = np.asarray(values, dtype), self._builder.root
        if array.dtype == object:
            array = np.char.encode(array.astype(str))
        stored = _narrowed(array)
        tensor = ir.StringTensor(stored) if array.dtype.kind == "S" else ir.tensor(stored)
        value = root.initializer(tensor, f"constant_{len(root.graph.initializers)}")
        return Tensor(self, value if stored is array else root.op.Cast(value, to=_element_type(dtype)))

    def integers(self, values: Operand) -> Tensor:
        """Indices, sizes or axes."""
        return values.astype(np.int64) if isinstance(values, Tensor) else self.constant(values, np.int64)

    def scan(self, work: Callable[[Tensor], Tensor], blocks: Tensor) -> Tensor:
        """`work` on each matrix of (blocks, rows, columns) in turn; its results, stacked."""
        from onnxscript import ir

        def trace(op: Any, block: Value) -> Value:
            self._builder = op.builder
            self._builder.push_module("block")  # or its values would have the names of outer ones
            return work(Tensor(self, block)).value

        outer, block = self._builder, ir.val("block", blocks.value.dtype, [None, None])
        body = outer.subgraph(trace, [block], [ir.Value(name="result")])
        self._builder = outer
        results = blocks.op("Scan", body=body, num_scan_inputs=1)
        results.value.type = body.outputs[0].type  # inference fails on a body with operators of two domains
        return results

    def to_bytes(self, outputs: Mapping[str, tuple[Tensor, Sequence[int | str]]], **metadata: str) -> bytes:
        """The content of an `.onnx` file with these outputs, each with its shape."""
        from onnx_ir.passes import common
        from onnxscript import ir

        for name, (tensor, shape) in outputs.items():
            value = tensor.op("Identity").value
            value.shape = ir.Shape(shape)
            self._builder.add_output(value, name)
        model = ir.Model(
            self._builder.graph, ir_version=IR_VERSION, producer_name="causal-evo", metadata_props=metadata
        )
        for tidy in (
            common.NameFixPass(),  # a column may have the name of a value inside
            common.RemoveUnusedNodesPass(),
            common.DeduplicateHashedInitializersPass(),
            common.ClearMetadataAndDocStringPass(),
        ):
            tidy(model)
        return bytes(ir.to_proto(model).SerializeToString())


def _element_type(dtype: DTypeLike) -> DataType:
    from onnxscript import ir

    return ir.DataType.from_numpy(np.dtype(dtype))


def _narrowed(array: np.ndarray) -> np.ndarray:
    if array.size > 16 and array.dtype in (np.float64, np.int64):
        with np.errstate(over="ignore"):
            narrow = array.astype(f"{array.dtype.kind}4")
        if np.array_equal(narrow, array, equal_nan=True):
            return narrow
    return array
