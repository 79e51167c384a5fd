"""Reductions as pooling or as elementwise ops, and rankings in the one form that devices have."""

from __future__ import annotations

from typing import Any, cast

from msgspec.structs import replace

from npubridge.ir import Node, Value
from npubridge.ir.ops.eltwise import Eltwise, EltwiseMode
from npubridge.ir.ops.ranking import ArgReduce, TopK
from npubridge.ir.ops.reduce import Reduce, ReduceMode
from npubridge.passes.legalise.axes import sizes
from npubridge.passes.rewrite import Rewriter, Rules

_PAIRWISE = {ReduceMode.MAX: EltwiseMode.MAX, ReduceMode.MIN: EltwiseMode.MIN, ReduceMode.PROD: EltwiseMode.MUL}


def keeping_axes(g: Rewriter, node: Node) -> Value | None:
    """Over an image's pixels, this makes it a global pooling."""
    op = cast(Reduce, node.op)
    return None if op.keep else g.reshape(g.apply(replace(op, keep=True), *node.inputs), sizes(node.output))


def smallest_as_largest(g: Rewriter, node: Node) -> Value | None:
    op, (x,) = cast(Reduce, node.op), node.inputs
    if op.mode is not ReduceMode.MIN or not x.dtype.is_float:
        return None
    return g.mul(g.apply(replace(op, mode=ReduceMode.MAX), g.mul(x, -1)), -1)


def by_halving(g: Rewriter, node: Node) -> Value | None:
    """Combine the two halves of an axis until one element is left."""
    op, (x,) = cast(Reduce, node.op), node.inputs
    if op.mode not in _PAIRWISE:
        return None
    combine = Eltwise(_PAIRWISE[op.mode])
    for axis in op.axes:
        odd_ones = []
        while (size := sizes(x)[axis]) > 1:
            first, second, *odd = g.split(x, axis, [size // 2, size // 2, *[1] * (size % 2)])
            x = g.apply(combine, first, second)
            odd_ones += odd
        for odd_one in odd_ones:
            x = g.apply(combine, x, odd_one)
    return g.reshape(x, sizes(node.output))


def ranking_of_negatives(g: Rewriter, node: Node) -> list[Value] | None:
    op: Any = node.op
    x, *count = node.inputs
    if op.largest or not x.dtype.is_float:
        return None
    *values, indices = g.apply_many(replace(op, largest=True), g.mul(x, -1), *count)
    return [*(g.mul(each, -1) for each in values), indices]


def ranking_along_the_last_axis(g: Rewriter, node: Node) -> list[Value] | None:
    op, (x, count) = cast(TopK, node.op), node.inputs
    if op.axis == x.rank - 1:
        return None
    results = g.apply_many(replace(op, axis=x.rank - 1), g.move_axis(x, op.axis, -1), count)
    return [g.move_axis(each, -1, op.axis) for each in results]


RULES: Rules = [
    (Reduce, keeping_axes),
    (Reduce, smallest_as_largest),
    (Reduce, by_halving),
    (ArgReduce, ranking_of_negatives),
    (TopK, ranking_of_negatives),
    (TopK, ranking_along_the_last_axis),
]
