"""A scale or shift after a layer goes into its weight and bias."""

from npubridge.ir import Node, Value
from npubridge.ir.ops.eltwise import Eltwise
from npubridge.passes.affine import read_affine
from npubridge.passes.layer import absorb_linear_layer
from npubridge.passes.rewrite import Rewriter, Rules


def fold_into_outputs(g: Rewriter, node: Node) -> Value | None:
    a, b = node.inputs
    if a.is_const == b.is_const or not (layer := absorb_linear_layer(g, b if a.is_const else a)):
        return None
    affine = read_affine(node.op, node.inputs)
    if affine is None or not affine.lies_along(layer.axis):
        return None
    if affine.scale is not None:
        if not layer.owns_weight(g):
            return None
        layer = layer._replace(weight=layer.times(g, affine.scale, of_inputs=False))
    return layer._replace(bias=affine.of(layer.bias)).instead_of(g, node)


RULES: Rules = [(Eltwise, fold_into_outputs)]
