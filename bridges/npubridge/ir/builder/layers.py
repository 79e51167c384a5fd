"""Shorthands for network layers, whose operands are channels-first."""

from __future__ import annotations

from npubridge.ir.builder.quantised import Quantised
from npubridge.ir.graph import Value
from npubridge.ir.ops.convolution import Convolution
from npubridge.ir.ops.linear import FullyConnection, MatMul
from npubridge.ir.ops.window import Window


class Builder(Quantised):
    """Makes IR nodes. `apply` takes any operator; the other methods are shorthands for the common ones."""

    def convolution(self, x: Value, weight: Value, bias: Value | None, window: Window, groups: int = 1) -> Value:
        return self.apply(Convolution(window, groups), x, weight, bias)

    def fully_connection(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        return self.apply(FullyConnection(), x, weight, bias)

    def matmul(self, a: Value, b: Value) -> Value:
        """numpy's `matmul`, vectors included."""
        if a.rank == 1:
            return self.squeeze(self.matmul(self.unsqueeze(a, [0]), b), [-1 if b.rank == 1 else -2])
        if b.rank == 1:
            return self.squeeze(self.matmul(a, self.unsqueeze(b, [1])), [-1])
        return self.apply(MatMul(), a, b)

    def matmul_along(self, x: Value, axis: int, matrix: Value) -> Value:
        """The product of each line of `x` along `axis` with `matrix`."""
        return self.move_axis(self.matmul(self.move_axis(x, axis, -1), matrix), -1, axis)
