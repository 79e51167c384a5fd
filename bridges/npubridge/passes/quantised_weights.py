"""What folds into a float weight folds into a quantised one: its integers move, and its scales take the factors."""

from __future__ import annotations

import math

import numpy as np

from npubridge.ir import Node, Value, shapes
from npubridge.ir.ops.convolution import Convolution
from npubridge.ir.ops.eltwise import Eltwise
from npubridge.ir.ops.quantisation import quantised_weight
from npubridge.ir.ops.shaping import Permute, Reshape, Squeeze, Unsqueeze
from npubridge.passes.affine import read_affine
from npubridge.passes.layer import MAX_COPIED_BYTES, absorb_linear_layer
from npubridge.passes.rewrite import Rewriter, Rules


def rearrange_integers(g: Rewriter, node: Node) -> Value | None:
    x, *steering = node.inputs
    if not (found := quantised_weight(x)) or not node.output.is_static or not all(y.is_const for y in steering):
        return None
    quantisation, axis = found[0].quantisation, found[0].quantisation.axis
    if axis is not None:
        axis = node.op.order.index(axis) if isinstance(node.op, Permute) else _same_axis(x, axis, node.output)
        if axis is None:
            return None
    return g.dequantize(g.apply(node.op, found[1], *steering), np.array(quantisation.scales), axis)


def _same_axis(x: Value, axis: int, reshaped: Value) -> int | None:
    old, new = shapes.static(x.shape), shapes.static(reshaped.shape)
    wanted = old[axis], math.prod(old[:axis])
    return next((each for each, size in enumerate(new) if (size, math.prod(new[:each])) == wanted), None)


def fold_into_scales(g: Rewriter, node: Node) -> Value | None:
    a, b = node.inputs
    if a.is_const == b.is_const or not (layer := absorb_linear_layer(g, b if a.is_const else a)):
        return None
    if not (found := quantised_weight(layer.weight)) or not (affine := read_affine(node.op, node.inputs)):
        return None
    (op, integers), axis = found, 0 if isinstance(layer.op, Convolution) else 1
    if affine.scale is None or not affine.lies_along(layer.axis) or op.quantisation.axis not in (None, axis):
        return None
    if affine.scale.size not in (1, integers.shape[axis]):
        return None
    if g.readers[layer.weight] > 1 and integers.descriptor.nbytes > MAX_COPIED_BYTES:
        return None
    weight = g.dequantize(integers, np.array(op.quantisation.scales) * affine.scale, axis)
    if not (scaled := quantised_weight(weight)) or min(scaled[0].quantisation.scales) <= 0:
        return None
    return layer._replace(weight=weight, bias=affine.of(layer.bias)).instead_of(g, node)


REARRANGED: Rules = [(kind, rearrange_integers) for kind in (Permute, Reshape, Squeeze, Unsqueeze)]
SCALED: Rules = [(Eltwise, fold_into_scales)]
