"""Convolution, an activation, an elementwise op and a reshape: one case for each way of building a graph."""

import math

import numpy as np

from differential.harness import F, case, formula, paddle


@case
def conv2d(d):
    groups, layout = d.int(1, 2), d.choice("NCHW", "NHWC")
    channels, size = groups * d.int(1, 2), d.ints(2, 5, 7)
    if layout == "NCHW":
        x = d.input([d.int(1, 2), channels, *size], dynamic=[0, 2, 3])
    else:
        x = d.input([d.int(1, 2), *size, channels], dynamic=[0, 1, 2])
    weight = d.weight([groups * d.int(1, 2), channels // groups, *d.ints(2, 1, 3)])
    padding = d.choice("SAME", "VALID", d.ints(2, 0, 2), d.ints(4, 0, 2))
    stride, dilation = d.ints(2, 1, 2), d.ints(2, 1, 2)
    return F.conv2d(x, weight, None, stride, padding, dilation, groups, layout)


@case
def relu(d):
    return F.relu(d.input(d.shape(), d.dtype("float64")))


@case
def add(d):
    shape, dtype = d.shape(), d.dtype()
    return d.input(d.broadcastable(shape), dtype) + d.operand(d.broadcastable(shape), dtype)


@case(version=2)
def add_along_axis(d):
    shape = d.shape(1)
    axis = d.int(0, len(shape) - 1)
    y = d.operand(shape[axis : d.int(axis + 1, len(shape))])
    return d.op("elementwise_add", {"X": d.input(shape), "Y": y}, axis=axis)


@formula
def fused_add_relu(d):
    shape = d.shape(1)
    x, y = d.input(shape), d.operand(shape)
    return d.op("fusion_elementwise_add_activation", {"X": x, "Y": y}, np.maximum(x + y, 0), axis=-1, act_type="relu")


@case
def reshape(d):
    shape = d.shape(1)
    cut = d.int(0, len(shape))
    new_shape = [math.prod(shape[cut:]), d.choice(-1, math.prod(shape[:cut]))]
    return paddle.reshape(d.input(shape, d.dtype()), d.maybe_tensor(new_shape))
