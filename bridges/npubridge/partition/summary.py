"""A partitioning in the user's terms: Paddle ops, work and bytes."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from npubridge.ir import Node, Origin
from npubridge.partition.subgraphs import Partitioning
from npubridge.targets import Rejection


class HostOp(Struct):
    name: str
    type: str
    outputs: tuple[str, ...]
    reasons: list[Rejection]


class SubgraphSummary(Struct):
    place: str
    ops: int
    macs: int
    inputs: dict[str, str]  # descriptors by name
    outputs: dict[str, str]


class Summary(Struct):
    """Ops are those of Paddle's that are left after folding; one is on the host if any part of it is."""

    subgraphs: list[SubgraphSummary]
    ops: int
    npu_ops: int
    macs: int
    npu_macs: int
    boundary_bytes: int
    host_ops: list[HostOp]


def summarise(partitioning: Partitioning) -> Summary:
    host_ops: dict[str, HostOp] = {}
    for node in partitioning.graph.nodes:
        if node in partitioning.reasons:
            for origin in node.origins or (Origin(node.label, node.op.kind),):
                op = host_ops.setdefault(origin.name, HostOp(origin.name, origin.type, origin.outputs, []))
                op.reasons += [reason for reason in partitioning.reasons[node] if reason not in op.reasons]
    subgraphs = [
        SubgraphSummary(
            subgraph.place,
            len(_op_names(subgraph.nodes)),
            subgraph.macs,
            {value.name or "": str(value.descriptor) for value in subgraph.graph.inputs},
            {name: str(value.descriptor) for name, value in subgraph.graph.outputs.items()},
        )
        for subgraph in partitioning.subgraphs
    ]
    names = _op_names(partitioning.graph.nodes)
    return Summary(
        subgraphs,
        ops=len(names),
        npu_ops=len(names - host_ops.keys()),
        macs=sum(subgraph.macs for subgraph in subgraphs),
        npu_macs=sum(subgraph.macs for subgraph in subgraphs if subgraph.place == "npu"),
        boundary_bytes=partitioning.boundary_bytes,
        host_ops=list(host_ops.values()),
    )


def _op_names(nodes: Iterable[Node]) -> set[str]:
    return {origin.name for node in nodes for origin in node.origins}
