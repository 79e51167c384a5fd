"""Finding the largest, smallest or distinct elements. Indices are int64, and among equals the first one wins."""

from __future__ import annotations

from typing import Any

import numpy as np

from npubridge.errors import ShapeError
from npubridge.ir import shapes
from npubridge.ir.descriptor import Descriptor
from npubridge.ir.dtypes import Array, DType
from npubridge.ir.graph import Value
from npubridge.ir.operator import OnnxWriter, Operand, Operator, Wire
from npubridge.ir.ops.reduce import reduced_shape


class ArgReduce(Operator, frozen=True):
    """The index of the largest or smallest element along `axis`."""

    axis: int
    largest: bool = True
    keep: bool = False

    def infer(self, x: Value) -> Descriptor:
        return Descriptor(reduced_shape(x.shape, (self.axis,), self.keep), DType.INT64)

    def evaluate(self, x: Array) -> Any:
        x = np.where(x == x, x, x.take([0], self.axis))  # a NaN never beats an earlier element
        return (x.argmax if self.largest else x.argmin)(self.axis, keepdims=self.keep)

    def to_onnx(self, w: OnnxWriter, x: Value) -> Operand:
        op_type = "ArgMax" if self.largest else "ArgMin"
        return w.add(op_type, x, dtype=DType.INT64, axis=self.axis, keepdims=int(self.keep))


class TopK(Operator, frozen=True):
    """The `k` largest or smallest elements along `axis`, in order, and their indices. `k` is an int64 vector of one."""

    axis: int
    largest: bool = True

    def infer(self, x: Value, k: Value) -> list[Descriptor]:
        (count,), size = k.dims(), x.shape[self.axis]
        if isinstance(count, int) and (count < 0 or (isinstance(size, int) and count > size)):
            raise ShapeError(f"{x.descriptor} does not have {count} elements along axis {self.axis}")
        shape = shapes.with_dim(x.shape, self.axis, count)
        return [Descriptor(shape, x.dtype), Descriptor(shape, DType.INT64)]

    def evaluate(self, x: Array, k: Array) -> list[Array]:
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)  # safe to negate, and NaN is the largest
        order = (-ranks if self.largest else ranks).argsort(self.axis, kind="stable")
        indices = order.take(np.arange(k.item()), self.axis)
        return [np.take_along_axis(x, indices, self.axis), indices]

    def to_onnx(self, w: OnnxWriter, x: Value, k: Value) -> list[Wire]:
        return w.add_many("TopK", [x, k], [x.dtype, DType.INT64], axis=self.axis, largest=int(self.largest))


class Unique(Operator, frozen=True):
    """The distinct rows, where each first occurs, which one each row of `x` is, and their counts."""

    ascending: bool = True  # otherwise in order of first occurrence

    def infer(self, x: Value) -> list[Descriptor]:
        count = shapes.unknown()
        indices = (Descriptor((size,), DType.INT64) for size in (count, x.shape[0], count))
        return [Descriptor(shapes.with_dim(x.shape, 0, count), x.dtype), *indices]

    def to_onnx(self, w: OnnxWriter, x: Value) -> list[Wire]:
        axis = None if x.rank == 1 else 0
        return w.add_many("Unique", [x], [x.dtype, *[DType.INT64] * 3], axis=axis, sorted=int(self.ascending))
