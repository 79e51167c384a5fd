"""The passes that every model gets, in their order."""

from npubridge.ir import Graph
from npubridge.passes import (
    channel_shuffle,
    common_nodes,
    fold_into_inputs,
    fold_into_outputs,
    fold_pads,
    fully_connection,
    fuse_activations,
    gated_activations,
    layer_norm,
    merge_consecutive,
    merge_parallel,
    merge_scales,
    quantised_weights,
    reshapes,
    resizes,
)
from npubridge.passes.rewrite import rewrite
from npubridge.passes.transposes import sink_transposes

# Formulas are recognised first, while they are still spelled as the model's author wrote them.
RECOGNISE = [*fully_connection.RULES, *gated_activations.RULES, *layer_norm.RULES, *channel_shuffle.INTO_WEIGHTS]
# Folding into the layer before is always possible in full, so it comes before folding into the layer after.
FOLD = [
    *fold_pads.RULES,
    *merge_consecutive.RULES,
    *fold_into_outputs.RULES,
    *quantised_weights.RULES,
    *merge_parallel.ADDED,
    *merge_scales.RULES,
    *channel_shuffle.REMAINING,
]
# A fused activation would hide a layer or a shift from the rules above.
FINISH = [
    *fold_into_inputs.RULES,
    *fuse_activations.RULES,
    *merge_parallel.CONCATENATED,
    *reshapes.RULES,
    *resizes.RULES,
]


def optimise(graph: Graph) -> None:
    """Rewrite `graph` in place into an equal one that runs faster."""
    graph.remove_dead_nodes()
    rewrite(graph, [*RECOGNISE, *common_nodes.rules()])
    sink_transposes(graph)
    rewrite(graph, FOLD)
    rewrite(graph, [*FINISH, *common_nodes.rules()])
