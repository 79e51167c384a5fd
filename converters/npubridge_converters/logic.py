"""Comparisons, boolean and bitwise algebra, and selection."""

import math

import numpy as np

from npubridge.ir import Builder, DType, Value
from npubridge.ir.ops.bitwise import Bitwise, BitwiseMode
from npubridge.lowering import Op, converter
from npubridge_converters.operands import aligned_operands, as_float, promote

_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less_than": "<",
    "less_equal": "<=",
    "greater_than": ">",
    "greater_equal": ">=",
}


@converter(*_COMPARISONS, pir=f"{'|'.join(_COMPARISONS)}(X, Y)")
def compare(op: Op, g: Builder) -> Value:
    x, y = aligned_operands(op, g)
    return g.compare(x, _COMPARISONS[op.type], y)


@converter("isnan_v2", pir="isnan(X)")
def is_nan(op: Op, g: Builder) -> Value:
    x = op.input("X")
    return g.compare(x, "!=", x)


@converter("isinf_v2", "isfinite_v2", pir=("isinf as isinf_v2(X)", "isfinite as isfinite_v2(X)"))
def is_infinite_or_finite(op: Op, g: Builder) -> Value:
    return g.compare(g.abs(as_float(g, op.input("X"))), "==" if op.type == "isinf_v2" else "<", math.inf)


@converter(
    *("logical_and", "logical_or", "logical_xor", "logical_not"),
    pir=("logical_and|logical_or|logical_xor(X, Y)", "logical_not(X)"),
)
def logical(op: Op, g: Builder) -> Value:
    mode = op.type.removeprefix("logical_")
    return g.logical(mode, *(g.cast(op.input(name), DType.BOOL) for name in ("X" if mode == "not" else "XY")))


@converter("bitwise_and", "bitwise_or", "bitwise_xor", pir="bitwise_and|bitwise_or|bitwise_xor(X, Y)")
def bitwise(op: Op, g: Builder) -> Value:
    x, y = promote(g, op.input("X"), op.input("Y"))
    mode = op.type.removeprefix("bitwise_")
    return g.logical(mode, x, y) if x.dtype is DType.BOOL else g.apply(Bitwise(BitwiseMode(mode)), x, y)


@converter("bitwise_not", pir="bitwise_not(X)")
def bitwise_not(op: Op, g: Builder) -> Value:
    x = op.input("X")
    return g.logical("not", x) if x.dtype is DType.BOOL else g.sub(g.const(~np.zeros((), x.dtype.numpy)), x)


@converter("where", pir="where(Condition, X, Y)")
def where(op: Op, g: Builder) -> Value:
    return g.select(g.cast(op.input("Condition"), DType.BOOL), *promote(g, op.input("X"), op.input("Y")))
