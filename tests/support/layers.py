"""Hypothesis strategies for layers, and for the scales and shifts around them."""

from hypothesis import strategies as st

from npubridge.ir.ops.convolution import Convolution, Deconvolution
from npubridge.ir.ops.window import Window

CHANNELS = 4  # as many as the feature maps are wide, so that confusing two axes is no shape error
SAME = Window((1, 1), (1, 1), (1, 1), (1, 1))
PLAIN = Window.plain()


def feature_map(g, batch=2):
    return g.input((batch, CHANNELS, CHANNELS, CHANNELS))


def conv(g, x, kernel=3, outputs=CHANNELS, *, window=None, groups=1):
    """A convolution with a bias that by default keeps the size of `x`."""
    window = window or Window((1, 1), (1, 1), (kernel // 2,) * 2, (kernel // 2,) * 2)
    return g.convolution(x, g.weight(outputs, x.shape[1] // groups, kernel, kernel), g.weight(outputs), window, groups)


def pairs(*choices):
    return st.tuples(st.sampled_from(choices), st.sampled_from(choices))


@st.composite
def layers(draw):
    """A function that applies some convolution, deconvolution or matrix product to `x`."""
    kind = draw(st.sampled_from([Convolution, Convolution, Deconvolution, None]))
    groups, outputs = draw(st.sampled_from([(1, 4), (1, 3), (2, 4), (2, 6), (4, 4), (4, 8)]))
    kernel, has_bias = draw(pairs(1, 2)), draw(st.booleans())
    window = Window(draw(pairs(1, 2)), draw(pairs(1, 2)), draw(pairs(0, 0, 1)), draw(pairs(0, 0, 1)))

    def apply(g, x):
        bias = g.weight(outputs) if has_bias else None
        if kind is Convolution:
            return g.convolution(x, g.weight(outputs, x.shape[1] // groups, *kernel), bias, window, groups)
        if kind is Deconvolution:
            weight = g.weight(x.shape[1], outputs // groups, *kernel)
            return g.apply(Deconvolution(window, (0, 0), groups), x, weight, bias)
        weight = g.weight(x.shape[-1], outputs)
        return g.fully_connection(x, weight, bias) if has_bias else g.matmul(x, weight)

    return apply


@st.composite
def scales_and_shifts(draw):
    """A function that applies some arithmetic with constants to `x`, along any axes."""
    names, axes = st.sampled_from(["add", "sub", "mul", "div"]), st.sampled_from([(), (), (1,), (1,), (3,), (1, 2)])
    steps = draw(st.lists(st.tuples(names, axes, st.booleans()), min_size=1, max_size=4))

    def apply(g, x):
        for name, along, constant_first in steps:
            shape = [size if axis in along else 1 for axis, size in enumerate(x.shape)][min(along, default=x.rank) :]
            constant = g.const(g.rng.uniform(0.5, 2, shape) * g.rng.choice([-1, 1], shape), x.dtype)
            x = getattr(g, name)(*((constant, x) if constant_first and name != "div" else (x, constant)))
        return x

    return apply
