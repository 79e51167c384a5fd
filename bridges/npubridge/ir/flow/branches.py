"""Choosing between two computations."""

from __future__ import annotations

from collections.abc import Callable

from npubridge.errors import ShapeError
from npubridge.ir import shapes
from npubridge.ir.builder import Builder
from npubridge.ir.descriptor import Descriptor
from npubridge.ir.flow.closing import close, open_body
from npubridge.ir.flow.state import State, as_condition, conformed, is_same, rebuilt, tensors_of
from npubridge.ir.graph import Value
from npubridge.ir.ops.control import If

Arm = Callable[[Builder], State]


def branch(g: Builder, condition: Value, then: Arm, otherwise: Arm) -> State:
    """What one of the arms returns. With a constant condition only that arm is built, and no `If`."""
    condition = as_condition(g, condition)
    if condition.is_const:
        return then(g) if condition.scalar() else otherwise(g)
    left, right = g.child(), g.child()
    ours, theirs = then(left), otherwise(right)
    if len(ours) != len(theirs):
        raise ShapeError(f"one branch has {len(ours)} results, and the other {len(theirs)}")
    forms = []
    pairs: list[tuple[Value, Value]] = []
    for a, b in zip(ours, theirs, strict=True):
        if is_same(a, b):
            b = a
        else:
            a = conformed(left, a, b)
            b = conformed(right, b, a)
        forms.append(a)
        pairs += zip(tensors_of(a), tensors_of(b), strict=True)
    chosen: dict[tuple[Value, Value], Value] = {}
    if differing := list(dict.fromkeys((a, b) for a, b in pairs if a is not b)):
        bodies = open_body(left, [], [a for a, _ in differing]), open_body(right, [], [b for _, b in differing])
        op = If(tuple(_either(a, b) for a, b in differing), *bodies)
        chosen.update(zip(differing, g.apply_many(op, condition, *close(*bodies)), strict=True))
    tensors = (chosen.get(pair, pair[0]) for pair in pairs)
    return [rebuilt(form, tensors) for form in forms]


def _either(a: Value, b: Value) -> Descriptor:
    sizes = zip(a.shape, b.shape, strict=True)
    return Descriptor(tuple(ours if ours == theirs else shapes.unknown() for ours, theirs in sizes), a.dtype)
