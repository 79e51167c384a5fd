"""Shorthands for arithmetic. Operands broadcast, and a Python number takes the other operand's dtype."""

from __future__ import annotations

from collections.abc import Iterable

from npubridge.ir.builder.core import BuilderCore, Number
from npubridge.ir.dtypes import DType
from npubridge.ir.graph import Value
from npubridge.ir.operator import Operator
from npubridge.ir.ops.activation import Activation, ActivationMode, Softmax
from npubridge.ir.ops.eltwise import Eltwise, EltwiseMode, Unary, UnaryMode
from npubridge.ir.ops.logic import Cast, Compare, CompareMode, Logical, LogicalMode, Select
from npubridge.ir.ops.reduce import Reduce, ReduceMode
from npubridge.ir.shapes import normalise_axis

Term = Value | Number


class Arithmetic(BuilderCore):
    def binary(self, op: Operator, a: Term, b: Term) -> Value:
        reference = a if isinstance(a, Value) else b if isinstance(b, Value) else self.const(a)
        return self.apply(op, self.like(a, reference), self.like(b, reference))

    def add(self, a: Term, b: Term) -> Value:
        return self.binary(Eltwise(EltwiseMode.ADD), a, b)

    def sub(self, a: Term, b: Term) -> Value:
        return self.binary(Eltwise(EltwiseMode.SUB), a, b)

    def mul(self, a: Term, b: Term) -> Value:
        return self.binary(Eltwise(EltwiseMode.MUL), a, b)

    def div(self, a: Term, b: Term) -> Value:
        """Integers divide towards zero."""
        return self.binary(Eltwise(EltwiseMode.DIV), a, b)

    def mod(self, a: Term, b: Term) -> Value:
        """The remainder with the divisor's sign, as in Python."""
        return self.binary(Eltwise(EltwiseMode.MOD), a, b)

    def pow(self, a: Term, b: Term) -> Value:
        return self.binary(Eltwise(EltwiseMode.POW), a, b)

    def maximum(self, a: Term, b: Term) -> Value:
        return self.binary(Eltwise(EltwiseMode.MAX), a, b)

    def minimum(self, a: Term, b: Term) -> Value:
        return self.binary(Eltwise(EltwiseMode.MIN), a, b)

    def unary(self, mode: UnaryMode | str, x: Value) -> Value:
        """A function of each element, such as `g.unary("sqrt", x)`."""
        return self.apply(Unary(UnaryMode(mode)), x)

    def compare(self, a: Term, mode: CompareMode | str, b: Term) -> Value:
        """A comparison, such as `g.compare(x, "<", 0)`."""
        return self.binary(Compare(CompareMode(mode)), a, b)

    def logical(self, mode: LogicalMode | str, *operands: Value) -> Value:
        """The "and", "or" or "xor" of two boolean tensors, or the "not" of one."""
        return self.apply(Logical(LogicalMode(mode)), *operands)

    def select(self, condition: Value, if_true: Term, if_false: Term) -> Value:
        reference = if_true if isinstance(if_true, Value) else if_false
        reference = reference if isinstance(reference, Value) else self.const(reference)
        return self.apply(Select(), condition, self.like(if_true, reference), self.like(if_false, reference))

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self.apply(Cast(dtype), x)

    def activation(self, x: Value, mode: ActivationMode, alpha: float = 0.0, beta: float = 0.0) -> Value:
        return self.apply(Activation(mode, alpha, beta), x)

    def abs(self, x: Value) -> Value:
        return self.activation(x, ActivationMode.ABS)

    def sigmoid(self, x: Value) -> Value:
        return self.activation(x, ActivationMode.SIGMOID)

    def clip(self, x: Value, low: float, high: float) -> Value:
        return self.activation(x, ActivationMode.CLIP, low, high)

    def softmax(self, x: Value, axis: int, *, log: bool = False) -> Value:
        return self.apply(Softmax(normalise_axis(axis, x.rank), log), x)

    def reduce(self, mode: ReduceMode | str, x: Value, axes: Iterable[int], *, keep: bool = False) -> Value:
        """A reduction, such as `g.reduce("sum", x, [-1])`. Without axes it changes nothing."""
        ordered = tuple(sorted({normalise_axis(axis, x.rank) for axis in axes}))
        return self.apply(Reduce(ReduceMode(mode), ordered, keep), x) if ordered else x
