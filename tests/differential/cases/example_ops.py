"""Convolution, an activation, an elementwise op and a reshape: one case for each way of building a graph."""

import numpy as np

from differential.harness import F, case, formula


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
