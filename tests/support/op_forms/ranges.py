"""Numbers that half precision does not hold, in the places where models have them."""

import math

import numpy as np

from npubridge.ir import ActivationMode, DType
from npubridge.ir.ops.pooling import Pooling, PoolingMode
from npubridge.ir.ops.window import Window
from support.op_forms.catalogue import IMAGE, forms

FLOAT, INTEGERS = DType.FLOAT32, [DType.INT32, DType.INT64]


@forms(fill=[-1e4, -1e9, float(np.finfo(np.float32).min)], spelling=["product", "select", "constant", "input"])
@forms(fill=[-math.inf], spelling=["select", "constant", "input"])
def attention_mask(g, fill, spelling):
    scores, hidden = g.between(-8, 8, (1, 2, 16, 16)), np.triu(np.ones((16, 16), bool), 1)
    if spelling == "select":
        return g.softmax(g.select(g.fed(hidden), fill, scores), -1)
    if spelling == "product":
        return g.softmax(g.add(scores, g.mul(g.fed(hidden.astype(np.float32)), fill)), -1)
    mask = np.where(hidden, fill, 0).astype(np.float32)
    return g.softmax(g.add(scores, g.const(mask) if spelling == "constant" else g.fed(mask, exact=True)), -1)


@forms(mode=["exp", "expm1"], lowest=[-100, -1e4])
def vanishing_exponential(g, mode, lowest):
    return g.add(g.unary(mode, g.between(lowest, 1)), 2)


@forms(reach=[10, 3000])
def sigmoid_spelled_out(g, reach):
    return g.div(1, g.add(g.unary("exp", g.between(-reach, reach)), 1))


@forms(log=[False, True])
def scores_far_apart(g, log):
    return g.softmax(g.between(-300, 300), -1, log=log)


@forms(epsilon=[1e-6, 1e-12], spelling=["sum", "maximum", "clip"])
def guarded_division(g, epsilon, spelling):
    """Some rows are zero, and only the epsilon keeps them so."""
    x = g.fed((g.rng.uniform(0.5, 2, (6, 8)) * (np.arange(6) % 2)[:, None]).astype(np.float32))
    norm = g.unary("sqrt", g.reduce("sum", g.mul(x, x), [1], keep=True))
    if spelling == "clip":
        return g.div(x, g.clip(norm, epsilon, math.inf))
    return g.div(x, g.add(norm, epsilon) if spelling == "sum" else g.maximum(norm, epsilon))


@forms(axes=[(2, 3), (3,), (1, 2, 3)], shape=[(1, 4, 96, 96), (1, 2, 2, 5000)])
def mean_of_a_large_sum(g, axes, shape):
    return g.reduce("mean", g.between(20, 40, shape), axes, keep=True)


@forms(kernel=[7, 24])
def average_of_a_large_sum(g, kernel):
    return g.apply(Pooling(PoolingMode.AVERAGE, (kernel,) * 2, Window.plain()), g.between(2e3, 4e3, (1, 8, 24, 24)))


_ON_INTEGERS = {
    "sub": lambda g, a, b: g.sub(a, b),
    "min": lambda g, a, b: g.minimum(a, b),
    "mod": lambda g, a, b: g.mod(g.sub(0, a), 100_003),
    "neg": lambda g, a, b: g.unary("neg", a),
    "abs": lambda g, a, b: g.abs(a),
    "relu": lambda g, a, b: g.activation(a, ActivationMode.RELU),
    "clip": lambda g, a, b: g.clip(a, 0, 100_003),
    "equal": lambda g, a, b: g.compare(a, "==", b),
    "less": lambda g, a, b: g.compare(a, "<", b),
    "select": lambda g, a, b: g.select(g.x(dtype=DType.BOOL), a, b),
    "sum": lambda g, a, b: g.reduce("sum", a, [1]),
    "largest": lambda g, a, b: g.reduce("max", a, [1]),
    "permute": lambda g, a, b: g.permute(a, [0, 2, 1, 3]),
    "concat": lambda g, a, b: g.concat([a, b], 1),
    "slice": lambda g, a, b: g.slice(a, [2], [1], [9], [2]),
    "split": lambda g, a, b: g.split(a, 1, [3, 5]),
    "gather": lambda g, a, b: g.gather(a, [2, 0], 1),
    "tile": lambda g, a, b: g.tile(a, [1, 2, 1, 1]),
    "expand": lambda g, a, b: g.expand(a, [2, 1, 1, 1]),
    "pad": lambda g, a, b: g.pad(a, [0, 0, 1, 1], [0, 0, 1, 1]),
    "cast": lambda g, a, b: g.cast(a, DType.INT64 if a.dtype is DType.INT32 else DType.INT32),
}


@forms(op=_ON_INTEGERS, dtype=INTEGERS)
def close_integers(g, op, dtype):
    return _ON_INTEGERS[op](g, *(g.between(100_000, 100_006, IMAGE, dtype) for _ in range(2)))


@forms(op=["sub", "less", "permute"])
def integers_past_32_bits(g, op):
    return _ON_INTEGERS[op](g, *(g.between(-(2**40), 2**40, IMAGE, DType.INT64) for _ in range(2)))


@forms(dtype=INTEGERS)
def integers_through_floats(g, dtype):
    """As when a position in a heat map is turned into its row."""
    return g.cast(g.unary("floor", g.div(g.cast(g.between(0, 100_000, dtype=dtype), FLOAT), 48)), dtype)
