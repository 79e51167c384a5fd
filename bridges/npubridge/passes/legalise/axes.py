"""What rewrites share for working on one axis at a time."""

from __future__ import annotations

import math

from npubridge.ir import Array, Builder, Node, Value, shapes

MAX_TABLE = 1 << 22  # elements of a constant that a rewrite makes up; past it, the node is better left on the host


def sizes(x: Value) -> tuple[int, ...]:
    return shapes.static(x.shape)


def aligned(x: Value, rank: int) -> tuple[int, ...]:
    """The sizes of `x` as broadcasting to this rank sees them."""
    return (1,) * (rank - x.rank) + sizes(x)


def growth(node: Node) -> list[int]:
    """How many whole times the first operand fits into the result, along each of its axes."""
    pairs = zip(aligned(node.inputs[0], node.output.rank), sizes(node.output), strict=True)
    return [after // before for before, after in pairs]


def fits_a_table(*shape: int) -> bool:
    return math.prod(shape) <= MAX_TABLE


def around(x: Value, start: int, stop: int) -> tuple[int, int, int]:
    """The number of elements before the axes `start:stop`, within them, and after them."""
    shape = sizes(x)
    return math.prod(shape[:start]), math.prod(shape[start:stop]), math.prod(shape[stop:])


def mix_along(g: Builder, x: Value, axis: int, weights: Array) -> Value:
    """Weighted sums along `axis`: `weights` has a row for each result, and a column for each element."""
    if x.rank > 4:
        mixed = mix_along(g, g.reshape(x, [1, *around(x, axis, axis + 1)]), 2, weights)
        return g.reshape(mixed, [*sizes(x)[:axis], len(weights), *sizes(x)[axis + 1 :]])
    matrix = g.const(weights.T, x.dtype)
    return g.matmul(x, matrix) if axis == x.rank - 1 else g.matmul_along(x, axis, matrix)
