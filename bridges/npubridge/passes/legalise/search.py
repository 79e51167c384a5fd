"""Trying a rejected node's equivalents until the target takes one."""

from __future__ import annotations

from collections.abc import Sequence

from npubridge.ir import Graph, Node, Operator, Value
from npubridge.ir.ops.shaping import Reshape
from npubridge.passes.rewrite import Rewriter, rewrite
from npubridge.targets import Profile


def legalise(graph: Graph, profile: Profile) -> None:
    """Rewrite `graph` in place."""
