"""Running sums that are exclusive or backwards, as plain ones."""

from __future__ import annotations

from typing import cast

from msgspec.structs import replace

from npubridge.ir import END, Node, Value
from npubridge.ir.ops.reduce import CumSum
from npubridge.passes.rewrite import Rewriter, Rules


def forwards(g: Rewriter, node: Node) -> Value | None:
    op, (x,) = cast(CumSum, node.op), node.inputs
    if not op.reverse:
        return None
    flip = [op.axis], [-1], [-END], [-1]
    return g.slice(g.apply(replace(op, reverse=False), g.slice(x, *flip)), *flip)


def inclusive(g: Rewriter, node: Node) -> Value | None:
    op, (x,) = cast(CumSum, node.op), node.inputs
    if not op.exclusive or op.reverse:
        return None
    shifted = g.pad(x, [int(axis == op.axis) for axis in range(x.rank)], [0] * x.rank)
    return g.apply(CumSum(op.axis), g.slice(shifted, [op.axis], [0], [-1]))


RULES: Rules = [(CumSum, forwards), (CumSum, inclusive)]
