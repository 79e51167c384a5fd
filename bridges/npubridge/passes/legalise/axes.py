"""What rewrites share for working on one axis at a time."""

from __future__ import annotations

import math

from npubridge.ir import Array, Builder, Value, shapes


def sizes(x: Value) -> tuple[int, ...]:
    return shapes.static(x.shape)


def around(x: Value, start: int, stop: int) -> tuple[int, int, int]:
    """The number of elements before the axes `start:stop`, within them, and after them."""
    shape = sizes(x)
    return math.prod(shape[:start]), math.prod(shape[start:stop]), math.prod(shape[stop:])


def mix_along(g: Builder, x: Value, axis: int, weights: Array) -> Value:
    """Weighted sums along `axis`: `weights` has a row for each result, and a column for each element."""
    if axis == x.rank - 1:
        return g.matmul(x, g.const(weights.T, x.dtype))
    return g.move_axis(g.matmul(g.move_axis(x, axis, -1), g.const(weights.T, x.dtype)), -1, axis)
