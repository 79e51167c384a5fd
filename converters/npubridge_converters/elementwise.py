"""Arithmetic on two tensors."""

from npubridge.ir import Builder, Value
from npubridge.lowering import Op, converter


@converter("elementwise_add", pir="add(X, Y)")
def add(op: Op, g: Builder) -> Value:
    x, y = op.input("X"), op.input("Y")
    if (axis := op.int("axis", -1)) != -1:
        y = g.unsqueeze(y, range(y.rank, x.rank - axis))
    return g.add(x, y)


@converter("scale", pir="scale(X, scale)")
def scale(op: Op, g: Builder) -> Value:
    x = op.input("X")
    factor, bias = op.scalar("scale", x.dtype, 1.0, via="ScaleTensor"), op.scalar("bias", x.dtype, 0.0)
    return g.add(g.mul(x, factor), bias) if op.bool("bias_after_scale", True) else g.mul(g.add(x, bias), factor)
