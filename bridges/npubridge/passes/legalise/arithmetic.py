"""Identities between the ops that work on each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import cast

from npubridge.ir import Builder, Node, Value
from npubridge.ir.ops.eltwise import Eltwise, EltwiseMode, Unary, UnaryMode
from npubridge.ir.ops.logic import Logical, LogicalMode
from npubridge.passes.rewrite import Rewriter, Rules

MAX_FACTORS = 8  # of a power that is multiplied out

_FUNCTIONS: dict[UnaryMode, Callable[[Builder, Value], Value]] = {
    UnaryMode.NEG: lambda g, x: g.mul(x, -1),
    UnaryMode.SIGN: lambda g, x: g.sub(g.cast(g.compare(x, ">", 0), x.dtype), g.cast(g.compare(x, "<", 0), x.dtype)),
    UnaryMode.RECIPROCAL: lambda g, x: g.div(1, x),
    UnaryMode.SQRT: lambda g, x: g.pow(x, 0.5),
    UnaryMode.CEIL: lambda g, x: g.mul(g.unary("floor", g.mul(x, -1)), -1),
    UnaryMode.TAN: lambda g, x: g.div(g.unary("sin", x), g.unary("cos", x)),
}


def function_by_identity(g: Rewriter, node: Node) -> Value | None:
    mode, (x,) = cast(Unary, node.op).mode, node.inputs
    return _FUNCTIONS[mode](g, x) if mode in _FUNCTIONS and x.dtype.numpy.kind in "fi" else None


def _is_float(node: Node, *modes: EltwiseMode) -> bool:
    """Whether `node` is one of `modes` on floats, with no fused activation."""
    return any(node.op == Eltwise(mode) for mode in modes) and node.output.dtype.is_float


def power_multiplied_out(g: Rewriter, node: Node) -> Value | None:
    """For exponents that are whole numbers or halves."""
    x, exponent = node.inputs[0], node.inputs[1].scalar()
    if not _is_float(node, EltwiseMode.POW) or not exponent or abs(exponent) > MAX_FACTORS or exponent % 0.5:
        return None
    factors = [x] * int(abs(exponent)) + ([g.unary("sqrt", x)] if exponent % 1 else [])
    product = g.reshape(reduce(g.mul, factors), g.shape_of(node.output))
    return product if exponent > 0 else g.div(1, product)


def bound_as_clip(g: Rewriter, node: Node) -> Value | None:
    if not _is_float(node, EltwiseMode.MAX, EltwiseMode.MIN):
        return None
    x, other = sorted(node.inputs, key=lambda operand: operand.is_const)
    if (bound := other.scalar()) is None or math.isnan(bound):
        return None
    limits = (bound, math.inf) if cast(Eltwise, node.op).mode is EltwiseMode.MAX else (-math.inf, bound)
    return g.reshape(g.clip(x, *limits), g.shape_of(node.output))


def minimum_as_maximum(g: Rewriter, node: Node) -> Value | None:
    return g.mul(g.maximum(*(g.mul(x, -1) for x in node.inputs)), -1) if _is_float(node, EltwiseMode.MIN) else None


def exclusive_or_spelled_out(g: Rewriter, node: Node) -> Value | None:
    if cast(Logical, node.op).mode is not LogicalMode.XOR:
        return None
    return g.logical("and", g.logical("or", *node.inputs), g.logical("not", g.logical("and", *node.inputs)))


RULES: Rules = [
    (Unary, function_by_identity),
    (Eltwise, power_multiplied_out),
    (Eltwise, bound_as_clip),
    (Eltwise, minimum_as_maximum),
    (Logical, exclusive_or_spelled_out),
]
