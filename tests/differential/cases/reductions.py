"""Reductions over axes, norms and running sums."""

import numpy as np

from differential.harness import case, paddle

LARGE = {"int32": [2**30 + 1, -(2**30)], "int64": [2**55 + 1, -(2**55) - 3, 2**31 + 5, 2**32 + 1]}


def some_axes(d, rank):
    return d.choice(None, d.axis(rank), d.axes(rank))


def reduction(name, *dtypes, empty=False, large=False):
    def build(d):
        shape, dtype = d.shape(0, 5, low=0 if empty and d.chance(0.2) else 1, high=3), d.choice(*dtypes)
        x = d.input(shape, dtype, special=LARGE.get(dtype, ()) if large and d.flag() else ())
        return getattr(paddle, name)(x, some_axes(d, len(shape)), keepdim=d.flag())

    case(build, name=name)


NUMBERS = ("float32", "float32", "float64", "int32", "int64")
reduction("sum", *NUMBERS, "bool", "int16", "uint8", empty=True, large=True)
reduction("mean", *NUMBERS, "float32", "bool", empty=True)
reduction("prod", *NUMBERS, empty=True)
for extreme in ("max", "min", "amax", "amin"):
    reduction(extreme, *NUMBERS, large=True)
for truth in ("all", "any"):
    reduction(truth, "bool", "bool", "float32", empty=True)
reduction("logsumexp", "float32", "float64")


@case
def sum_to_dtype(d):
    shape = d.shape(1)
    return paddle.sum(d.input(shape, d.dtype("int32", "bool")), d.axes(len(shape)), d.dtype(), d.flag())


@case
def axes_in_tensor(d):
    shape = d.shape(2)
    axes = d.maybe_tensor(d.axes(len(shape)), "int64", fed=False)
    return d.choice(paddle.sum, paddle.mean, paddle.max, paddle.min, paddle.prod)(
        d.input(shape), axes, keepdim=d.flag()
    )


@case
def mean_of_all(d):
    x = d.input(d.shape(), d.dtype("float64"))
    return d.op("mean", {"X": x}) if d.version == 2 else paddle._C_ops.mean_all(x)


@case
def p_norm(d):
    shape, order = d.shape(1), d.choice(0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)
    x = d.input(shape, d.dtype("float64"), special=[0])
    return paddle.linalg.norm(x, order, d.choice(None, d.axis(len(shape))), d.flag())


@case
def frobenius_norm(d):
    shape = d.shape(2)
    return paddle.linalg.norm(d.input(shape, d.dtype("float64")), "fro", d.axes(len(shape), 2, 2), d.flag())


@case
def dist(d):
    shape, dtype = d.shape(), d.dtype("float64")
    x, y = (d.input(d.broadcastable(shape), dtype, special=[0]) for _ in "xy")
    return paddle.dist(x, y, d.choice(0, 1, 2, 3.5, np.inf, -np.inf))


@case
def cumsum(d):
    shape = d.shape()
    return paddle.cumsum(
        d.input(shape, d.dtype("float64", "int16", "int32", "int64")), d.choice(None, d.axis(len(shape)))
    )


@case
def cumsum_modes(d):
    shape, exclusive, reverse = d.shape(1, high=d.choice(1, 4, 4)), d.flag(), d.flag()
    x, axis = d.input(shape, d.dtype()), d.axis(len(shape))
    if d.version == 2:
        return d.op("cumsum", {"X": x}, axis=axis, exclusive=exclusive, reverse=reverse)
    return paddle._C_ops.cumsum(x, axis, False, exclusive, reverse)
