"""Indices as devices want them: 32 bits wide, and never negative."""

from __future__ import annotations

from typing import Any

import numpy as np

from npubridge.ir import DType, Node, Value
from npubridge.ir.ops.indexed import GatherElements, GatherND, ScatterElements, ScatterND
from npubridge.ir.ops.pieces import Gather
from npubridge.passes.legalise.axes import sizes
from npubridge.passes.rewrite import Rewriter, Rules


def _extents(node: Node) -> Any:
    """The size of the axis that each index counts along."""
    op: Any = node.op
    x, indices, *_ = node.inputs
    return sizes(x)[: sizes(indices)[-1]] if isinstance(op, GatherND | ScatterND) else sizes(x)[op.axis]


def constant_indices_from_the_front(g: Rewriter, node: Node) -> Value | None:
    x, indices, *rest = node.inputs
    if not indices.is_const or (array := indices.array).min() >= 0:
        return None
    return g.apply(node.op, x, g.const(np.where(array < 0, array + _extents(node), array), indices.dtype), *rest)


def narrow_indices(g: Rewriter, node: Node) -> Value | None:
    """An index that 32 bits do not hold would be out of range anyway."""
    x, indices, *rest = node.inputs
    if indices.dtype is DType.INT32 or max(sizes(x)) > np.iinfo(np.int32).max:
        return None
    return g.apply(node.op, x, g.cast(indices, DType.INT32), *rest)


RULES: Rules = [
    (kind, rule)
    for kind in (Gather, GatherElements, GatherND, ScatterElements, ScatterND)
    for rule in (constant_indices_from_the_front, narrow_indices)
]
