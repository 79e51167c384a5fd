"""All passes together, on graphs whose tensors and weights have several readers."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from npubridge.ir import ActivationMode
from npubridge.ir.ops.pooling import Pooling, PoolingMode
from npubridge.passes import optimise
from support.ir_graphs import assert_keeps_results, assert_same_results, build_graph, random_inputs, run
from support.layers import PLAIN, SAME

SIZE = 4  # of every axis but the batch, so that any step fits after any other
MODES = ActivationMode.RELU, ActivationMode.SIGMOID, ActivationMode.HARD_SIGMOID, ActivationMode.TANH


def grow(g, rng, x, y, weight):
    """A tensor of the same shape, made from `x`, perhaps `y`, and weights that other nodes may read too."""

    def one_of(*options):
        return options[rng.integers(len(options))]

    def constant():
        return one_of(g.const(0.0), g.const(0.5), g.const(-2.0), weight(SIZE), weight(SIZE, 1, 1), weight(SIZE, 1))

    def conv(x, window=None, outputs=SIZE, groups=1):
        side = 1 if window is None else 3
        kernel = weight(outputs, SIZE // groups, side, side)
        return g.convolution(x, kernel, one_of(None, weight(outputs)), window or PLAIN, groups=groups)

    def padded():
        return g.pad(x, [0, 0, 1, 1], [0, 0, 1, 1], fill=one_of(0, 0, 1))

    def shuffled():
        return g.reshape(g.permute(g.reshape(x, [0, 2, 2, SIZE, SIZE]), [0, 2, 1, 3, 4]), [0, SIZE, SIZE, SIZE])

    def normalised():
        centred = g.sub(x, g.reduce("mean", x, [3], keep=True))
        return g.div(centred, g.unary("sqrt", g.add(g.reduce("mean", g.mul(centred, centred), [3], keep=True), 0.1)))

    return one_of(
        lambda: one_of(g.add, g.sub, g.mul)(*one_of((x, constant()), (constant(), x))),
        lambda: g.add(g.mul(x, constant()), constant()),
        lambda: g.add(x, y),
        lambda: g.mul(x, g.activation(one_of(x, y), one_of(*MODES[1:]), 0.25, 0.5)),
        lambda: g.add(x, g.mul(x, g.sigmoid(g.reduce("mean", y, [2, 3], keep=True)))),
        lambda: g.activation(x, one_of(*MODES), 0.25, 0.5),
        lambda: conv(x),
        lambda: conv(x, SAME, groups=one_of(1, 2, SIZE)),
        lambda: conv(padded(), PLAIN),
        lambda: g.apply(Pooling(one_of(*PoolingMode), (3, 3), PLAIN), padded()),
        lambda: g.concat([conv(x, outputs=1), conv(one_of(x, y), outputs=SIZE - 1)], 1),
        lambda: g.matmul(x, weight(SIZE, SIZE)),
        lambda: g.permute(x, one_of([0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2])),
        lambda: g.concat(g.split(x, axis := one_of(1, 2, 3), [1, SIZE - 1])[::-1], axis),
        shuffled,
        normalised,
    )()


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from([1, 2, "n"]))
def test_a_random_graph_keeps_its_results(seed, batch):
    def build(g):
        rng, weights, tensors = np.random.default_rng(seed), {}, [g.input((batch, SIZE, SIZE, SIZE))]

        def weight(*shape):
            return weights.setdefault((shape, rng.integers(2)), g.mul(g.weight(*shape), 0.3))

        for _ in range(12):
            x, y = (tensors[-min(rng.geometric(chance), len(tensors))] for chance in (0.8, 0.4))
            tensors.append(grow(g, rng, x, y, weight))
        return tensors[-1], tensors[rng.integers(len(tensors))]

    graph = build_graph(build)
    inputs = random_inputs(graph)
    expected = run(graph, inputs)
    assert_keeps_results(optimise, graph, inputs)
    assert_same_results(run(graph, inputs, optimised=True), expected)
