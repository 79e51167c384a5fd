"""Activations, alone or fused into the operator before them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from npubridge.errors import UnsupportedError
from npubridge.ir import shapes
from npubridge.ir.descriptor import Descriptor
from npubridge.ir.dtypes import Array
from npubridge.ir.graph import Value
from npubridge.ir.operator import OnnxWriter, Operand, Operator, common_dtype
from npubridge.ir.ops.composed import Term, clip, expm1, log1p

if TYPE_CHECKING:
    from npubridge.ir.builder import Builder


class ActivationMode(IntEnum):
    """HiAI's numbers. Those from 100 up are ours, for what HiAI has no mode for."""

    SIGMOID = 0
    RELU = 1
    TANH = 2
    RELU_CLIPPED = 3  # clip(x, 0, alpha); relu6 is this with alpha 6
    ELU = 4  # alpha * (exp(x) - 1) below 0
    LEAKY_RELU = 5  # alpha * x below 0
    ABS = 6
    SOFTSIGN = 8
    SOFTPLUS = 9
    HARD_SIGMOID = 10  # clip(alpha * x + beta, 0, 1)
    THRESHOLDED_RELU = 11  # x above alpha, else 0
    CLIP = 100  # clip(x, alpha, beta)
    HARD_SWISH = 101  # x * clip(alpha * x + beta, 0, 1)
    SWISH = 102  # x * sigmoid(x)
    GELU = 103
    GELU_TANH = 104

    @staticmethod
    def of_paddle(op_type: str) -> ActivationMode:
        """The mode of a Paddle activation op, such as "leaky_relu"."""
        if (mode := ActivationMode.__members__.get(_SYNONYMS.get(op_type, op_type).upper())) is None:
            raise UnsupportedError(f"the activation {op_type!r} is not supported")
        return mode


_SYNONYMS = {"relu6": "relu_clipped", "brelu": "clip", "silu": "swish"}
Mode = ActivationMode
RELUS = (Mode.RELU, Mode.RELU_CLIPPED)
erf = np.vectorize(math.erf, otypes=[np.float64])
GELU_CUBIC, GELU_SCALE = 0.044715, math.sqrt(2 / math.pi)

_FORMULAS: dict[ActivationMode, Callable[[Array, float, float], Any]] = {
    Mode.SIGMOID: lambda x, a, b: 1 / (1 + np.exp(-x)),
    Mode.RELU: lambda x, a, b: np.maximum(x, 0),
    Mode.TANH: lambda x, a, b: np.tanh(x),
    Mode.RELU_CLIPPED: lambda x, a, b: np.clip(x, 0, a),
    Mode.ELU: lambda x, a, b: np.where(x < 0, a * np.expm1(x), x),
    Mode.LEAKY_RELU: lambda x, a, b: np.where(x < 0, a * x, x),
    Mode.ABS: lambda x, a, b: np.abs(x),
    Mode.SOFTSIGN: lambda x, a, b: x / (1 + np.abs(x)),
    Mode.SOFTPLUS: lambda x, a, b: np.logaddexp(x, 0),
    Mode.HARD_SIGMOID: lambda x, a, b: np.clip(a * x + b, 0, 1),
    Mode.THRESHOLDED_RELU: lambda x, a, b: np.where(x > a, x, 0),
    Mode.CLIP: lambda x, a, b: np.clip(x, a, b),
    Mode.HARD_SWISH: lambda x, a, b: x * np.clip(a * x + b, 0, 1),
    Mode.SWISH: lambda x, a, b: x / (1 + np.exp(-x)),
    Mode.GELU: lambda x, a, b: 0.5 * x * (1 + erf(x / math.sqrt(2))),
    Mode.GELU_TANH: lambda x, a, b: 0.5 * x * (1 + np.tanh(GELU_SCALE * (x + GELU_CUBIC * x**3))),
}
# The modes that are one ONNX op, with the coefficients that it takes.
_ONNX_OPS = {
    Mode.SIGMOID: ("Sigmoid", ()),
    Mode.RELU: ("Relu", ()),
    Mode.TANH: ("Tanh", ()),
    Mode.ELU: ("Elu", ("alpha",)),
    Mode.LEAKY_RELU: ("LeakyRelu", ("alpha",)),
    Mode.ABS: ("Abs", ()),
    Mode.SOFTSIGN: ("Softsign", ()),
    Mode.SOFTPLUS: ("Softplus", ()),
    Mode.HARD_SIGMOID: ("HardSigmoid", ("alpha", "beta")),
    Mode.THRESHOLDED_RELU: ("ThresholdedRelu", ("alpha",)),
}
# For the 64-bit dtypes, where the op that is named has no kernel.
_COMPOSED: dict[ActivationMode, tuple[str, Callable[[Term, float, float], Term]]] = {
    Mode.RELU: ("Relu", lambda x, a, b: x.unless(x < 0, 0)),
    Mode.RELU_CLIPPED: ("Clip", lambda x, a, b: clip(x, 0, a)),
    Mode.CLIP: ("Clip", clip),
    Mode.ELU: ("Elu", lambda x, a, b: x.unless(x < 0, expm1(x) * a)),
    Mode.LEAKY_RELU: ("LeakyRelu", lambda x, a, b: x.unless(x < 0, x * a)),
    Mode.SOFTSIGN: ("Softsign", lambda x, a, b: x / (abs(x) + 1)),
    Mode.SOFTPLUS: ("Softplus", lambda x, a, b: x.apply("Relu") + log1p((abs(x) * -1).apply("Exp"))),
    Mode.HARD_SIGMOID: ("HardSigmoid", lambda x, a, b: clip(x * a + b, 0, 1)),
    Mode.THRESHOLDED_RELU: ("ThresholdedRelu", lambda x, a, b: x.like(0).unless(x > a, x)),
}


class Activation(Operator, frozen=True):
    mode: ActivationMode
    alpha: float = 0.0
    beta: float = 0.0

    @property
    def is_standard_hard_swish(self) -> bool:
        return self.mode is Mode.HARD_SWISH and math.isclose(self.alpha, 1 / 6, rel_tol=1e-6) and self.beta == 0.5

    def infer(self, x: Value) -> Descriptor:
        return Descriptor(x.shape, x.dtype)

    def evaluate(self, x: Array) -> Any:
        return _FORMULAS[self.mode](x, self.alpha, self.beta)

    def simplify(self, g: Builder, result: Descriptor, operands: Sequence[Value]) -> Value | None:
        if self.mode is not Mode.CLIP or self.alpha != 0:
            return None
        relu = Activation(Mode.RELU) if self.beta == math.inf else Activation(Mode.RELU_CLIPPED, self.beta)
        return g.apply(relu, *operands)

    def to_onnx(self, w: OnnxWriter, x: Operand) -> Operand:
        def number(value: float) -> Operand:
            return w.const(value, x.dtype)

        if x.dtype.itemsize == 8 and self.mode in _COMPOSED:
            missing, compose = _COMPOSED[self.mode]
            if not w.has_kernel(missing, x.dtype):
                return compose(Term(w, x), self.alpha, self.beta).operand
        match self.mode:
            case Mode.RELU_CLIPPED:
                return w.add("Clip", x, number(0), number(self.alpha))
            case Mode.CLIP:
                return w.add("Clip", x, number(self.alpha), number(self.beta))
            case Mode.HARD_SWISH if self.is_standard_hard_swish and w.opset >= 14 and _is_dequantised(x):
                return w.add("HardSwish", x)  # an integer op must be one node; in float, the two below run faster
            case Mode.HARD_SWISH:
                # The gate comes first: the other way round, Qualcomm's compiler multiplies by x twice.
                return w.add("Mul", Activation(Mode.HARD_SIGMOID, self.alpha, self.beta).to_onnx(w, x), x)
            case Mode.SWISH:
                return w.add("Mul", x, w.add("Sigmoid", x))
            case Mode.GELU | Mode.GELU_TANH if w.has_kernel("Gelu", x.dtype):
                return w.add("Gelu", x, approximate="none" if self.mode is Mode.GELU else "tanh")
            case Mode.GELU:
                gate = w.add("Erf", w.add("Div", x, number(math.sqrt(2))))
                return w.add("Mul", w.add("Mul", x, w.add("Add", gate, number(1))), number(0.5))
            case Mode.GELU_TANH:
                cubic = w.add("Mul", w.add("Mul", w.add("Mul", x, x), x), number(GELU_CUBIC))
                gate = w.add("Tanh", w.add("Mul", w.add("Add", x, cubic), number(GELU_SCALE)))
                return w.add("Mul", w.add("Mul", x, w.add("Add", gate, number(1))), number(0.5))
        op_type, coefficients = _ONNX_OPS[self.mode]
        return w.add(op_type, x, dtype=x.dtype, **{name: float(getattr(self, name)) for name in coefficients})


def _is_dequantised(x: Operand) -> bool:
    return isinstance(x, Value) and x.producer is not None and x.producer.op.kind == "Dequantize"


def activate(w: OnnxWriter, x: Operand, activation: Activation | None) -> Operand:
    """Write the fused activation of an operator whose plain result is `x`."""
    return x if activation is None else activation.to_onnx(w, x)


class PRelu(Operator, frozen=True):
    """A leaky relu whose slope is a tensor that broadcasts to `x`."""

    def infer(self, x: Value, slope: Value) -> Descriptor:
        shapes.broadcast(x.shape, slope.shape)
        return Descriptor(x.shape, common_dtype(x, slope))

    def evaluate(self, x: Array, slope: Array) -> Any:
        return np.where(x < 0, slope * x, x)

    def to_onnx(self, w: OnnxWriter, x: Value, slope: Value) -> Operand:
        if w.has_kernel("PRelu", x.dtype):
            return w.add("PRelu", x, slope)
        term = Term(w, x)
        return term.unless(term < 0, term * Term(w, slope)).operand


class Softmax(Operator, frozen=True):
    axis: int
    log: bool = False

    def infer(self, x: Value) -> Descriptor:
        return Descriptor(x.shape, x.dtype)

    def evaluate(self, x: Array) -> Any:
        shifted = x - x.max(self.axis, keepdims=True)
        total = np.exp(shifted).sum(self.axis, keepdims=True)
        return shifted - np.log(total) if self.log else np.exp(shifted) / total

    def to_onnx(self, w: OnnxWriter, x: Value) -> Operand:
        op_type, last = "LogSoftmax" if self.log else "Softmax", x.rank - 1
        if w.opset >= 13 or self.axis == last:
            return w.add(op_type, x, axis=self.axis)
        # Before opset 13, ONNX normalises over every axis from `axis` on.
        swap = [last if axis == self.axis else self.axis if axis == last else axis for axis in range(x.rank)]
        return w.add("Transpose", w.add(op_type, w.add("Transpose", x, perm=swap), axis=last), perm=swap)


def fusion_barrier(w: OnnxWriter, x: Operand) -> Operand:
    """An identity that every NPU has, and that ONNX Runtime neither removes nor fuses across."""
    return w.add("LeakyRelu", x, alpha=1.0)
