"""Convolutions, transposed convolutions, and what Paddle-Lite folds into them."""

import numpy as np

from differential.harness import F, case, formula
from differential.images import LAYOUTS, image, padding, some_channels


@case(keep=4)
def convolution(d):
    rank, groups = d.choice(1, 2, 2, 2, 3), d.int(1, 3)
    layout, channels = d.choice(*LAYOUTS[rank]), groups * some_channels(d)
    x = image(d, channels, d.ints(rank, 5, 7), layout)
    weight = d.operand([groups * some_channels(d), channels // groups, *d.ints(rank, 1, 3)], dynamic=False)
    bias = d.operand(weight.shape[:1], dynamic=False) if d.flag() else None
    strides, dilations = d.ints(rank, 1, 3), d.ints(rank, 1, 2) if d.flag() else 1
    return getattr(F, f"conv{rank}d")(x, weight, bias, strides, padding(d, rank), dilations, groups, layout)


@case
def depthwise_convolution(d):
    channels, layout = d.choice(3, 16), d.choice(*LAYOUTS[2])
    x, weight = image(d, channels, d.ints(2, 4, 6), layout), d.weight([channels * d.int(1, 2), 1, *d.ints(2, 1, 4)])
    return F.conv2d(x, weight, None, d.ints(2, 1, 2), padding(d, 2, 4), 1, channels, layout)


@case(dynamic=False, keep=1)
def convolution_that_overhangs(d):
    return F.conv2d(image(d, 2, d.ints(2, 2, 4)), d.weight([2, 2, 4, 3]), stride=3)


@case(keep=4)
def transposed_convolution(d):
    rank, groups = d.choice(1, 2, 2, 2, 3), d.int(1, 3)
    layout, channels = d.choice(*LAYOUTS[rank]), groups * d.int(1, 2)
    x = image(d, channels, d.ints(rank, 3, 5), layout)
    weight = d.weight([channels, d.int(1, 2), *d.ints(rank, 1, 4)])
    strides, dilations = d.ints(rank, 1, 3), d.ints(rank, 1, 2)
    extra = [d.int(0, stride - 1 + d.chance(0.1)) for stride in strides] if d.flag() else 0
    options = {"groups": groups, "dilation": dilations, "data_format": layout}
    return getattr(F, f"conv{rank}d_transpose")(x, weight, None, strides, padding(d, rank), extra, **options)


@case
def transposed_convolution_to_size(d):
    sizes, kernel, strides, pads = d.ints(2, 3, 5), d.ints(2, 1, 4), d.ints(2, 1, 3), d.ints(2, 0, 1)
    wanted = [
        (n - 1) * s + k - 2 * p + d.int(0, s - 1) for n, k, s, p in zip(sizes, kernel, strides, pads, strict=True)
    ]
    layout = d.choice(*LAYOUTS[2])
    x, weight = image(d, 2, sizes, layout), d.weight([2, 2, *kernel])
    wanted = d.maybe_tensor(wanted, items=False)
    return F.conv2d_transpose(x, weight, None, strides, pads, output_size=wanted, data_format=layout)


def _sigmoid(y):
    return 1 / (1 + np.exp(-y))


HARD_SWISH = {"hard_swish_threshold": 5.0, "hard_swish_scale": 4.0, "hard_swish_offset": 2.0}
FUSED = {
    "relu": (lambda y: np.maximum(y, 0), {"fuse_relu": True}),
    "relu6": (lambda y: np.clip(y, 0, 2), {"fuse_brelu_threshold": 2.0}),
    "leaky_relu": (lambda y: np.where(y < 0, y / 4, y), {"leaky_relu_alpha": 0.25}),
    "hard_swish": (lambda y: y * np.clip(y + 2, 0, 5) / 4, HARD_SWISH),
    "hard_sigmoid": (lambda y: np.clip(y / 8 + 0.25, 0, 1), {"slope": 0.125, "offset": 0.25}),
    "swish": (lambda y: y * _sigmoid(2 * y), {"swish_scale": 2.0, "fuse_swish": True}),
    "sigmoid": (_sigmoid, {"fuse_sigmoid": True}),
    "tanh": (np.tanh, {"fuse_tanh": True}),
    "abs": (np.abs, {"fuse_abs": True}),
}


def _pointwise(d):
    """The inputs of a 1x1 convolution with a bias, and its result."""
    x, weight, bias = image(d, 2, d.ints(2, 1, 3)), d.weight([3, 2, 1, 1]), d.weight([3])
    y = np.einsum("nchw,oc->nohw", x, weight[:, :, 0, 0]) + bias[:, None, None]
    return {"Input": x, "Filter": weight, "Bias": bias}, y


@formula
def convolution_with_activation(d):
    inputs, y = _pointwise(d)
    return [
        d.op("conv2d", inputs, {"Output": function(y)}, with_act=True, act_type=name, **attributes)
        for name, (function, attributes) in FUSED.items()
    ]


@formula
def convolution_with_prelu_and_addition(d):
    inputs, y = _pointwise(d)
    slopes, other, relu = d.weight([3]), d.input(y.shape), d.flag()
    y = np.where(y < 0, y * slopes[:, None, None], y) + other
    return d.op(
        "conv2d",
        {**inputs, "Prelu_alpha": slopes, "SecondInput": other},
        {"Output": np.maximum(y, 0) if relu else y},
        with_act=True,
        act_type="prelu",
        prelu_mode="channel",
        fuse_elementwise_op_type="fusion_elementwise_add_activation" if relu else "elementwise_add",
    )


@formula
def convolution_with_residual(d):
    inputs, y = _pointwise(d)
    residual = d.input(y.shape)
    outputs = {"Output": np.maximum(y + residual, 0)}
    return d.op("conv2d", {**inputs, "ResidualData": residual}, outputs, fuse_residual_connection=True, fuse_relu=True)
