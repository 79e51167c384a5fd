"""Scales, shifts, activations and pads around layers."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npubridge import emit
from npubridge.ir import Activation, ActivationMode, DType
from npubridge.ir.ops.pooling import Pooling, PoolingMode
from npubridge.ir.ops.window import Window
from npubridge.passes import optimise
from support.ir_graphs import assert_keeps_results, build_graph, kinds, run
from support.layers import PLAIN, SAME, conv, feature_map, layers, pairs, scales_and_shifts

batches = st.sampled_from([1, 2, "n"])


def batch_norm(g, x):
    return g.add(g.mul(x, g.weight(x.shape[1], 1, 1)), g.weight(x.shape[1], 1, 1))


@settings(max_examples=80)
@given(batches, scales_and_shifts(), layers(), scales_and_shifts(), st.sampled_from(ActivationMode))
def test_arithmetic_around_any_layer_keeps_results(batch, before, layer, after, mode):
    assert_keeps_results(
        optimise, lambda g: g.activation(after(g, layer(g, before(g, feature_map(g, batch)))), mode, 0.25, 0.5)
    )


@settings(max_examples=30)
@given(layers())
def test_batch_norm_and_activation_end_inside_the_layer(layer):
    def build(g):
        y = layer(g, feature_map(g))
        shape = y.shape[-1:] if y.producer.op.kind in ("MatMul", "FullyConnection") else (y.shape[1], 1, 1)
        return g.sigmoid(g.add(g.mul(y, g.weight(*shape)), g.weight(*shape)))

    (node,) = assert_keeps_results(optimise, build).nodes
    assert node.op.activation == Activation(ActivationMode.SIGMOID)


def test_an_activation_ends_inside_an_eltwise():
    graph = assert_keeps_results(optimise, lambda g: g.abs(g.sigmoid(g.add(g.input([3]), g.input([3])))))
    assert kinds(graph) == ["Eltwise", "Activation"]


@pytest.mark.parametrize(("window", "left"), [(PLAIN, []), (SAME, ["add"])])
def test_only_a_shift_stays_before_a_padded_convolution(window, left):
    graph = assert_keeps_results(optimise, lambda g: conv(g, g.add(g.mul(feature_map(g), 0.5), 2), window=window))
    assert [node.op.mode for node in graph.nodes[:-1]] == left


@pytest.mark.parametrize(("scale", "shift"), [(0, 1), (1e-30, 1), (1e-2, 50), (1e30, 0), (2, math.inf), (math.nan, 0)])
@pytest.mark.parametrize("window", [PLAIN, SAME])
def test_extreme_factors_give_the_same_results_and_no_extreme_weights(scale, shift, window):
    def build(g):
        x = feature_map(g)
        before = conv(g, g.add(g.mul(x, scale), shift), window=window)
        return before, g.add(g.mul(conv(g, x, window=window), scale), shift)

    graph = assert_keeps_results(optimise, build)
    weights = [x.array for node in graph.nodes if node.op.kind == "Convolution" for x in node.inputs[1:]]
    assert all(np.abs(weight).max() < 1000 for weight in weights)


def test_a_large_offset_is_still_taken_off_before_the_sum():
    graph = build_graph(lambda g: conv(g, g.sub(feature_map(g), 50_000), 1))
    inputs = {"x0": 50_000 + np.random.default_rng(0).random((2, 4, 4, 4), np.float32)}
    assert_keeps_results(optimise, graph, inputs, tolerance=1e-6)


def test_an_epsilon_is_not_rounded_away():
    graph = build_graph(lambda g: g.unary("log", g.add(g.sub(1, feature_map(g)), 1e-12)))
    assert_keeps_results(optimise, graph, {"x0": np.ones((2, 4, 4, 4), np.float32)})


@pytest.mark.parametrize("dtype", [DType.INT32, DType.FLOAT16])
def test_factors_stay_put_in_integers_and_half_precision(dtype):
    graph = build_graph(lambda g: g.div(g.matmul(g.input((2, 4), dtype), g.weight(4, 3, dtype=dtype)), 3))
    assert kinds(assert_keeps_results(optimise, graph, tolerance=0))[-1] == "Eltwise"


def test_a_constant_that_enlarges_the_result_is_no_bias():
    graph = assert_keeps_results(optimise, lambda g: g.add(conv(g, feature_map(g), outputs=1), g.weight(5, 1, 1)))
    assert kinds(graph) == ["Convolution", "Eltwise"]


@settings(max_examples=40)
@given(batches, scales_and_shifts())
def test_a_run_of_scales_and_shifts_keeps_results(batch, steps):
    assert_keeps_results(optimise, lambda g: steps(g, g.mul(feature_map(g, batch), g.const([[[2.0]]] * 4))))


def test_scales_and_shifts_around_a_batch_norm_join_it():
    def build(g):
        return g.add(g.mul(g.add(g.mul(feature_map(g), 2), g.weight(4, 1, 1)), 3), 1)

    assert kinds(assert_keeps_results(optimise, build)) == ["Eltwise", "Eltwise"]


@given(st.sampled_from([(2, 4, 1, 1), (4,), (2, 4, 4, 4)]), st.booleans(), st.booleans())
def test_a_small_gate_is_factored_out(shape, gate_first, product_first):
    def build(g):
        x, gate = feature_map(g), g.input(shape)
        product = g.mul(gate, x) if gate_first else g.mul(x, gate)
        return g.add(product, x) if product_first else g.add(x, product)

    graph = assert_keeps_results(optimise, build)
    assert graph.nodes[0].output.shape == shape


@pytest.mark.parametrize("opset", [11, 17, 21])
@pytest.mark.parametrize("batch", [0, 2])
def test_a_lone_batch_norm_is_written_as_one_onnx_op(opset, batch):
    graph = build_graph(lambda g: g.abs(batch_norm(g, feature_map(g, "n"))))
    scale, shift = (node.inputs[1].array for node in graph.nodes[:2])
    optimise(graph)
    assert [node.op_type for node in emit.to_onnx(graph, opset).graph.node] == ["BatchNormalization", "Abs"]
    x = np.random.default_rng(0).standard_normal((batch, 4, 4, 4), np.float32)
    np.testing.assert_allclose(run(graph, {"x0": x}, opset, optimised=True)["y0"], abs(x * scale + shift), atol=1e-6)


@settings(max_examples=40)
@given(scales_and_shifts(), st.booleans())
def test_the_onnx_form_of_a_scale_after_a_convolution_agrees_with_numpy(steps, expose):
    def build(g):
        y = conv(g, feature_map(g))
        scaled = steps(g, y)
        return (y, scaled, g.nodes[1].output) if expose else (y, scaled)

    graph = build_graph(build)
    results = run(graph, {"x0": np.ones((2, 4, 4, 4), np.float32)}, optimised=True)
    expected = results["y0"]
    for node in graph.nodes[1:]:
        expected = node.op.evaluate(*(x.array if x.is_const else expected for x in node.inputs))
    np.testing.assert_allclose(results["y1"], expected, atol=1e-4)


@settings(max_examples=80)
@given(
    reader=st.sampled_from([None, *PoolingMode]),
    how=st.sampled_from([("constant", 0), ("constant", 0), ("constant", -math.inf), ("constant", 1), ("edge", 0)]),
    sides=st.tuples(pairs(0, 1, 2), pairs(0, 1, 2)),
    window=st.builds(Window, pairs(1, 2), st.just((1, 1)), pairs(0, 0, 1), pairs(0, 0, 1)),
    flags=st.tuples(st.booleans(), st.booleans()),
    channels=st.sampled_from([0, 0, 0, 1]),
)
def test_padding_before_any_window_keeps_results(reader, how, sides, window, flags, channels):
    def build(g):
        padded = g.pad(feature_map(g), [0, channels, *sides[0]], [0, 0, *sides[1]], *how)
        return g.apply(Pooling(reader, (3, 3), window, *flags), padded) if reader else conv(g, padded, window=window)

    assert_keeps_results(optimise, build)


@pytest.mark.parametrize(("reader", "fill"), [(None, 0), (PoolingMode.AVERAGE, 0), (PoolingMode.MAX, -math.inf)])
def test_neutral_padding_ends_inside_the_window(reader, fill):
    def build(g):
        padded = g.pad(feature_map(g, "n"), [0, 0, 0, 1], [0, 0, 2, 1], fill=fill)
        return g.apply(Pooling(reader, (3, 3), PLAIN), padded) if reader else conv(g, padded, window=PLAIN)

    (node,) = assert_keeps_results(optimise, build).nodes
    assert (node.op.window.before, node.op.window.after) == ((0, 1), (2, 1))
