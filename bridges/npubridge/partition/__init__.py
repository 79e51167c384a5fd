"""Which node goes where, and why."""

from npubridge.partition.placement import Predicate, partition
from npubridge.partition.subgraphs import Partitioning, Subgraph
from npubridge.partition.summary import HostOp, SubgraphSummary, Summary, summarise

__all__ = [
    "HostOp",
    "Partitioning",
    "Predicate",
    "Subgraph",
    "SubgraphSummary",
    "Summary",
    "partition",
    "summarise",
]
