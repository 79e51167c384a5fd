"""Activations taken out of the op that they are fused into, or made of simpler ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

from msgspec.structs import replace

from npubridge.ir import Activation, Builder, Node, Value
from npubridge.ir.ops.activation import GELU_CUBIC, GELU_SCALE, Mode, PRelu, Softmax
from npubridge.ir.ops.convolution import Convolution, Deconvolution
from npubridge.ir.ops.eltwise import Eltwise
from npubridge.ir.ops.linear import FullyConnection
from npubridge.passes.rewrite import Rewriter, Rules


def unfused(g: Rewriter, node: Node) -> Value | None:
    op: Any = node.op
    if op.activation is None:
        return None
    return g.apply(op.activation, g.apply(replace(op, activation=None), *node.inputs))


def _relu(g: Builder, x: Value) -> Value:
    return g.activation(x, Mode.RELU)


def _leaky(g: Builder, x: Value, slope: Value | float) -> Value:
    return g.sub(_relu(g, x), g.mul(_relu(g, g.mul(x, -1)), slope))


def _elu(g: Builder, x: Value, alpha: float) -> Value:
    below_zero = g.mul(_relu(g, g.mul(x, -1)), -1)
    return g.add(_relu(g, x), g.mul(g.sub(g.unary("exp", below_zero), 1), alpha))


def _softplus(g: Builder, x: Value) -> Value:
    return g.add(_relu(g, x), g.unary("log", g.add(g.unary("exp", g.mul(g.abs(x), -1)), 1)))


def _gelu_tanh(g: Builder, x: Value) -> Value:
    """1 + tanh(y) is 2 * sigmoid(2 * y)."""
    slope = g.add(g.mul(g.mul(x, x), 2 * GELU_SCALE * GELU_CUBIC), 2 * GELU_SCALE)
    return g.mul(x, g.sigmoid(g.mul(x, slope)))


def _clip(g: Builder, x: Value, low: float, high: float) -> Value:
    raised = x if low == -math.inf else g.maximum(x, low)
    return raised if high == math.inf else g.minimum(raised, high)


_FORMULAS: dict[Mode, Callable[[Builder, Value, float, float], Value]] = {
    Mode.RELU: lambda g, x, a, b: g.maximum(x, 0),
    Mode.RELU_CLIPPED: lambda g, x, a, b: _clip(g, x, 0, a),
    Mode.CLIP: _clip,
    Mode.ABS: lambda g, x, a, b: g.maximum(x, g.unary("neg", x)),
    Mode.ELU: lambda g, x, a, b: _elu(g, x, a),
    Mode.LEAKY_RELU: lambda g, x, a, b: _leaky(g, x, a),
    Mode.SOFTSIGN: lambda g, x, a, b: g.div(x, g.add(g.abs(x), 1)),
    Mode.SOFTPLUS: lambda g, x, a, b: _softplus(g, x),
    Mode.HARD_SIGMOID: lambda g, x, a, b: g.clip(g.add(g.mul(x, a), b), 0, 1),
    Mode.THRESHOLDED_RELU: lambda g, x, a, b: g.select(g.compare(x, ">", a), x, 0),
    Mode.HARD_SWISH: lambda g, x, a, b: g.mul(g.activation(x, Mode.HARD_SIGMOID, a, b), x),
    Mode.SWISH: lambda g, x, a, b: g.mul(x, g.sigmoid(x)),
    Mode.GELU: lambda g, x, a, b: g.mul(g.mul(x, 0.5), g.add(g.unary("erf", g.mul(x, math.sqrt(0.5))), 1)),
    Mode.GELU_TANH: lambda g, x, a, b: _gelu_tanh(g, x),
}


def by_formula(g: Rewriter, node: Node) -> Value | None:
    op, (x,) = cast(Activation, node.op), node.inputs
    return _FORMULAS[op.mode](g, x, op.alpha, op.beta) if op.mode in _FORMULAS and x.dtype.is_float else None


def one_slope_as_leaky_relu(g: Rewriter, node: Node) -> Value | None:
    x, slope = node.inputs
    return None if slope.scalar() is None else g.activation(x, Mode.LEAKY_RELU, slope.scalar())


def slopes_as_product(g: Rewriter, node: Node) -> Value:
    return _leaky(g, *node.inputs)


def log_softmax_spelled_out(g: Rewriter, node: Node) -> Value | None:
    """The logarithm of a softmax would be infinite wherever that rounds to zero."""
    op, (x,) = cast(Softmax, node.op), node.inputs
    if not op.log:
        return None
    shifted = g.sub(x, g.reduce("max", x, [op.axis], keep=True))
    return g.sub(shifted, g.unary("log", g.reduce("sum", g.unary("exp", shifted), [op.axis], keep=True)))


RULES: Rules = [
    *((kind, unfused) for kind in (Convolution, Deconvolution, FullyConnection, Eltwise)),
    (Activation, by_formula),
    (PRelu, one_slope_as_leaky_relu),
    (PRelu, slopes_as_product),
    (Softmax, log_softmax_spelled_out),
]
