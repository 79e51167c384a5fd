"""Normalisations that take their statistics from their input. Batch norm is only a scale and a shift."""

from __future__ import annotations

from npubridge.errors import ShapeError
from npubridge.ir import shapes
from npubridge.ir.descriptor import Descriptor
from npubridge.ir.dtypes import DType
from npubridge.ir.graph import Value
from npubridge.ir.operator import OnnxWriter, Operand, Operator, common_dtype, require_rank


def _standardise(w: OnnxWriter, x: Value, first_axis: int, epsilon: float) -> Operand:
    axes = range(first_axis, x.rank)
    wide = w.cast(x, DType.FLOAT32) if x.dtype is DType.FLOAT16 else x  # its squares would overflow
    centred = w.add("Sub", wide, w.add_with_axes("ReduceMean", wide, axes, 18))
    variance = w.add_with_axes("ReduceMean", w.add("Pow", centred, w.const(2, wide.dtype)), axes, 18)
    deviation = w.add("Sqrt", w.add("Add", variance, w.const(epsilon, wide.dtype)))
    return w.cast(w.add("Div", centred, deviation), x.dtype)


class LayerNorm(Operator, frozen=True):
    """Over the axes from `axis` on, whose shape `scale` and `bias` have."""

    axis: int
    epsilon: float

    def infer(self, x: Value, scale: Value, bias: Value) -> Descriptor:
        shapes.broadcast(x.shape[self.axis :], scale.shape, bias.shape)
        return Descriptor(x.shape, common_dtype(x, scale, bias))

    def to_onnx(self, w: OnnxWriter, x: Value, scale: Value, bias: Value) -> Operand:
        if w.has_kernel("LayerNormalization", x.dtype):
            return w.add("LayerNormalization", x, scale, bias, axis=self.axis, epsilon=self.epsilon)
        return w.add("Add", w.add("Mul", _standardise(w, x, self.axis, self.epsilon), scale), bias)


class InstanceNorm(Operator, frozen=True):
    """Over the spatial axes, of which there is at least one; `scale` and `bias` have an entry for each channel."""

    epsilon: float

    def infer(self, x: Value, scale: Value, bias: Value) -> Descriptor:
        shapes.broadcast(x.shape[1:2], scale.shape, bias.shape)
        return Descriptor(x.shape, common_dtype(x, scale, bias))

    def to_onnx(self, w: OnnxWriter, x: Value, scale: Value, bias: Value) -> Operand:
        if w.has_kernel("InstanceNormalization", x.dtype):
            return w.add("InstanceNormalization", x, scale, bias, epsilon=self.epsilon)
        column = w.const([-1] + [1] * (x.rank - 2))
        scaled = w.add("Mul", _standardise(w, x, 2, self.epsilon), w.add("Reshape", scale, column))
        return w.add("Add", scaled, w.add("Reshape", bias, column))


class LocalResponseNorm(Operator, frozen=True):
    """x / (bias + alpha * m) ** beta, where m is the mean square over an odd `size` of neighbouring channels."""

    size: int
    alpha: float
    beta: float
    bias: float

    def infer(self, x: Value) -> Descriptor:
        require_rank(x, 4)
        if self.size < 1 or self.size % 2 == 0:
            raise ShapeError(f"the window must span an odd number of channels, not {self.size}")
        if min(self.alpha, self.beta) <= 0:
            raise ShapeError("alpha and beta must be positive")
        return Descriptor(x.shape, x.dtype)

    def to_onnx(self, w: OnnxWriter, x: Value) -> Operand:
        return w.add("LRN", x, size=self.size, alpha=self.alpha, beta=self.beta, bias=self.bias)
