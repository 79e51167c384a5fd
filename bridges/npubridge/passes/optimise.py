"""The passes that every model gets, in their order."""

from npubridge.ir import Graph
from npubridge.passes import fold_into_outputs, fully_connection, fuse_activations
from npubridge.passes.rewrite import rewrite
from npubridge.passes.transposes import sink_transposes


def optimise(graph: Graph) -> None:
    """Rewrite `graph` in place into an equal one that runs faster."""
    graph.remove_dead_nodes()
    sink_transposes(graph)
    rewrite(graph, [*fully_connection.RULES, *fold_into_outputs.RULES, *fuse_activations.RULES])
