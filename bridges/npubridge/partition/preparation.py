"""Finding the light work that only holds up a host op at the start of a model, such as preparing a mask."""

from __future__ import annotations

from collections.abc import Collection

from npubridge.ir import Graph, Node, Value


def preparation(graph: Graph, on_host: Collection[Node]) -> list[Node]:
    """The NPU's nodes that lead to a host node which no matrix work on the NPU comes before."""
    after_work: set[Value] = set()
    for node in graph.nodes:
        if not after_work.isdisjoint(node.inputs) or (node not in on_host and node.op.macs(node)):
            after_work.update(node.outputs)
    needed: set[Value] = set()
    for node in reversed(graph.nodes):
        if (node in on_host and node.output not in after_work) or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
    return [node for node in graph.nodes if node not in on_host and not needed.isdisjoint(node.outputs)]
