"""The constants of a quantised op, in integers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from npubridge.ir import Array, Builder, DType, Node, Quantisation, Value
from npubridge.ir.ops.convolution import Convolution, Deconvolution
from npubridge.ir.ops.quantisation import Dequantize, Quantize, quantised_weight
from npubridge.quantise.scales import covering

if TYPE_CHECKING:
    from npubridge.targets import Int8Scheme

MAX_BIAS = 2.0**30  # in steps: half of int32, which leaves room for the sum of products


def stored(g: Builder, array: Array, quantisation: Quantisation) -> Value:
    return g.apply(Dequantize(quantisation), g.const(Quantize(quantisation).evaluate(array)))


def plain_constant(g: Builder, x: Value, dtype: DType, *, symmetric: bool) -> tuple[Value, float]:
    """A constant that is quantised as activations are, and its scale."""
    array = x.array
    quantisation = covering(float(array.min()), float(array.max()), dtype, symmetric=symmetric)
    return stored(g, array, quantisation), quantisation.scales[0]


def bias_constant(g: Builder, bias: Array, scales: Array) -> Value:
    """In the steps of the sum that it is added to."""
    sizes = tuple(scales.astype(np.float32).reshape(-1).tolist())
    return stored(g, bias, Quantisation(sizes, (0,) * len(sizes), DType.INT32, 0 if scales.ndim else None))


def layer_constants(g: Builder, node: Node, scheme: Int8Scheme, x_scale: float, x_means: Array | None) -> list[Value]:
    """The weight and the bias. Given the input's mean in each channel, the bias makes up for the weight's rounding."""
    weight, bias = node.inputs[1], node.inputs[2].array if node.inputs[2:] else None
    found = quantised_weight(weight)
    real = found[0].real(found[1].array) if found else weight.array
    axis = _output_axis(node) if scheme.per_channel else None
    others = tuple(set(range(real.ndim)) - {axis})
    if found and found[0].quantisation.dtype is DType.INT8 and found[0].quantisation.axis in (None, axis):
        scales = np.abs(found[0].quantisation.scales)
        scales = scales.reshape(()) if axis is None else np.broadcast_to(scales, real.shape[axis])
    else:
        scales = np.abs(real).max(others) / 127
    if bias is not None:  # a channel of tiny weights would need more steps for its bias than there are
        needed = np.abs(bias) / (MAX_BIAS * x_scale)
        scales = np.maximum(scales, needed.max() if axis is None else needed)
    scales = np.where(scales > 1e-15, scales, max(scales.max(), 1e-15))
    sizes = tuple(scales.astype(np.float32).reshape(-1).tolist())
    zero = 128 if scheme.weight_dtype is DType.UINT8 else 0
    quantisation = Quantisation(sizes, (zero,) * len(sizes), scheme.weight_dtype, axis)
    integers = Quantize(quantisation).evaluate(real)
    constants = [g.apply(Dequantize(quantisation), g.const(integers))]
    if bias is not None:
        if x_means is not None:
            bias = bias - _response(node, Dequantize(quantisation).real(integers) - real, x_means)
        constants.append(bias_constant(g, bias, scales * x_scale))
    return constants


def _output_axis(node: Node) -> int | None:
    if isinstance(node.op, Deconvolution):
        return 1 if node.op.groups == 1 else None
    return 0 if isinstance(node.op, Convolution) else 1


def _response(node: Node, weight: Array, means: Array) -> Array:
    """What the layer with this weight makes of an input that is `means` everywhere."""
    if isinstance(node.op, Deconvolution):
        return np.zeros(())
    if not isinstance(node.op, Convolution):
        return np.asarray(means @ weight)
    groups = node.op.groups
    sums = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1).sum(-1)
    return np.asarray((sums * means.reshape(groups, 1, -1)).sum(-1).reshape(-1))
