"""The passes that every model gets, in their order."""

from npubridge.ir import Graph


def optimise(graph: Graph) -> None:
    """Rewrite `graph` in place into an equal one that runs faster."""
    graph.remove_dead_nodes()
