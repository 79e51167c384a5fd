"""Matrix products in narrower parts, and a fully connected layer as a plain product."""

from __future__ import annotations

from functools import partial, reduce
from typing import cast

from npubridge.ir import Node, Value
from npubridge.ir.ops.linear import FullyConnection, MatMul
from npubridge.passes.legalise.axes import sizes
from npubridge.passes.rewrite import Rewriter, Rules


def columns_in_parts(g: Rewriter, node: Node, limit: int) -> Value | None:
    x, *columns = node.inputs
    if (width := sizes(node.output)[-1]) <= limit:
        return None
    parts = ([g.slice(each, [-1], [start], [start + limit]) for each in columns] for start in range(0, width, limit))
    return g.concat([g.apply(node.op, x, *part) for part in parts], -1)


def connection_as_product(g: Rewriter, node: Node) -> Value | None:
    x, weight, *bias = node.inputs
    return None if cast(FullyConnection, node.op).activation else reduce(g.add, bias, g.matmul(x, weight))


_in_parts = partial(columns_in_parts, limit=8192)
# Ahead of reshaping a wide layer into a matrix, which a compiler may simply undo.
FIRST_RESORTS: Rules = [(FullyConnection, _in_parts), (MatMul, _in_parts)]
RULES: Rules = [(FullyConnection, connection_as_product)]
