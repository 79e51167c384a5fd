"""What every pass owes the rest of the pipeline: names, origins, marks, observed scales, lazy weights, linear work."""

import sys

import pytest
from msgspec.structs import replace

from npubridge.ir import Descriptor, DType, Graph, Operator, Quantisation, Value
from npubridge.ir.graph import Deferred
from npubridge.passes import optimise
from support.ir_graphs import assert_keeps_results, build_graph, kinds
from support.layers import SAME, conv, feature_map

OBSERVED = Quantisation((0.5,), (0,))


def observed(value):
    value.descriptor = replace(value.descriptor, quantisation=OBSERVED)
    return value


def test_a_fused_node_has_the_origins_of_all_and_the_name_scale_and_sizes_of_the_last():
    def build(g):
        g.paddle_op("conv")
        y = conv(g, g.input(("n", 4, "h", "w")), window=replace(SAME, strides=(2, 2)))
        g.paddle_op("scale")
        y = g.mul(y, 2)
        g.paddle_op("sigmoid")
        y = observed(g.sigmoid(y))
        y.name = "result"
        return y

    graph = build_graph(build)
    descriptor = graph.outputs["y0"].descriptor
    (node,) = assert_keeps_results(optimise, graph).nodes
    assert (node.label, node.output.name, node.output.descriptor) == ("conv + scale + sigmoid", "result", descriptor)


def test_nothing_fuses_or_merges_across_marks():
    def build(g):
        x = feature_map(g)
        g.paddle_op("conv")
        y, first = conv(g, x), g.abs(x)
        g.paddle_op("pinned", "host")
        y, second = g.mul(y, 2), g.abs(x)
        g.paddle_op("rest")
        return conv(g, y), first, second

    graph = assert_keeps_results(optimise, build)
    assert [node.label for node in graph.nodes] == ["conv", "conv", "pinned", "pinned", "rest"]


@pytest.mark.parametrize("other_reader", [lambda g, y: y, lambda g, y: g.abs(y)])
def test_a_layer_that_is_read_twice_is_not_computed_twice(other_reader):
    def build(g):
        y = conv(g, feature_map(g))
        return g.mul(y, 2), other_reader(g, y)

    assert kinds(assert_keeps_results(optimise, build)).count("Convolution") == 1


def test_a_layer_keeps_the_input_for_which_a_scale_was_observed():
    graph = assert_keeps_results(optimise, lambda g: conv(g, observed(g.mul(feature_map(g), 2))))
    assert graph.nodes[-1].inputs[0].descriptor.quantisation == OBSERVED


def test_a_computed_weight_takes_a_bias_but_no_scale():
    def build(g):
        y = g.convolution(feature_map(g), g.input((4, 4, 3, 3)), None, SAME)
        return g.mul(g.add(y, g.weight(4, 1, 1)), 2)

    assert kinds(assert_keeps_results(optimise, build)) == ["Convolution", "Eltwise"]


def test_a_large_weight_is_not_read():
    def build(g):
        unread = Deferred(lambda: pytest.fail("the weight was read"), 1)
        weight = Value(Descriptor((64, 64, 3, 3), DType.FLOAT32), data=unread)
        y = g.convolution(g.mul(g.input((1, 64, 4, 4)), 2), weight, None, SAME)
        return g.add(g.mul(y, g.weight(64, 1, 1)), 1)

    graph = build_graph(build)
    optimise(graph)
    assert kinds(graph) == ["Convolution"]


def test_a_large_shared_weight_is_not_copied():
    def build(g):
        weight = g.weight(200, 200)
        return [g.mul(g.matmul(g.input((1, 200)), weight), factor) for factor in (2, 3)]

    assert [x.shape for x in assert_keeps_results(optimise, build).constants() if x.rank] == [(200, 200)]


class Call(Operator, frozen=True):
    body: Graph

    def infer(self, x):
        return x.descriptor

    @property
    def bodies(self):
        return (self.body,)


def test_bodies_are_optimised_and_their_nodes_never_merged():
    body = build_graph(lambda g: g.sigmoid(g.mul(conv(g, feature_map(g)), 2)))

    def build(g):
        x = feature_map(g)
        return g.apply(Call(body), x), g.apply(Call(body), x)

    graph = build_graph(build)
    optimise(graph)
    assert (kinds(graph), kinds(body)) == (["Call", "Call"], ["Convolution"])


def chain(g, count):
    x = conv(g, feature_map(g))
    for index in range(count):
        g.paddle_op(f"op{index}")
        x = g.add(x, 1) if index < count // 2 else g.permute(g.sigmoid(x), [0, 2, 3, 1])
    return x


def fan(g, count):
    x = g.permute(feature_map(g), [0, 2, 3, 1])
    parts = []
    for index in range(count):
        g.paddle_op(f"op{index}")
        parts.append(g.add(g.abs(x), index))
    return g.concat(parts, 0)


@pytest.mark.parametrize("build", [chain, fan])
def test_work_grows_in_step_with_the_graph(build):
    def calls(count):
        graph, events = build_graph(lambda g: build(g, count)), []
        sys.setprofile(lambda *_: events.append(None))
        try:
            optimise(graph)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(1200) < 4.5 * calls(300)


def test_a_huge_weight_takes_factors_but_is_never_held_whole():
    def build(g):
        unread = Deferred(lambda: pytest.fail("the weight was read"), 1)
        a, b, c, d = (Value(Descriptor((4096, 4096), DType.FLOAT32), data=unread) for _ in range(4))
        x = g.input((1, 4096))
        in_a_row = g.matmul(g.add(g.matmul(g.add(g.mul(x, 2), 1), a), 1), b)
        return in_a_row, g.concat([g.matmul(x, c), g.matmul(x, d)], 1)

    graph = build_graph(build)
    optimise(graph)
    assert kinds(graph) == ["Eltwise", *["FullyConnection"] * 4, "Concat"]
