"""Layers in a row and side by side, common nodes, reshapes and channel shuffles."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npubridge.ir import DType
from npubridge.ir.ops.generation import Distribution, Random
from npubridge.ir.ops.window import Window
from npubridge.passes import optimise
from support.ir_graphs import assert_keeps_results, build_graph, kinds
from support.layers import conv, feature_map, layers, pairs, scales_and_shifts


@settings(max_examples=60)
@given(layers(), st.booleans(), st.sampled_from([1, 4, 40]), st.sampled_from([(1, 1), (1, 1), (2, 1)]))
def test_layers_in_a_row_keep_results_and_take_no_more_multiplications(layer, is_matrix, outputs, strides):
    def build(g):
        y = layer(g, feature_map(g))
        if is_matrix:
            return g.matmul(y, g.weight(y.shape[-1], outputs))
        return conv(g, y, 1, outputs, window=Window(strides, (1, 1), (0, 0), (0, 0)))

    def macs(graph):
        return sum(node.op.macs(node) for node in graph.nodes)

    graph = build_graph(build)
    before = macs(graph)
    assert macs(assert_keeps_results(optimise, graph)) <= before


@pytest.mark.parametrize(("middle", "count"), [(8, 1), (1, 2)])
def test_two_layers_become_one_unless_they_are_a_bottleneck(middle, count):
    def build(g):
        x = feature_map(g)
        return conv(g, conv(g, x, 3, middle), 1), g.matmul(g.matmul(x, g.weight(4, middle)), g.weight(middle, 4))

    assert kinds(assert_keeps_results(optimise, build)) == ["Convolution"] * count + ["FullyConnection"] * count


@st.composite
def branches(draw):
    """A function that makes something of the size of `x` from it."""
    kernel, dilations, groups = draw(pairs(1, 2, 3)), draw(pairs(1, 1, 1, 2)), draw(st.sampled_from([1, 1, 2, 4]))
    spans = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
    before = tuple(draw(st.integers(0, span)) for span in spans)
    window = Window((1, 1), dilations, before, (spans[0] - before[0], spans[1] - before[1]))

    def convolve(g, x):
        return g.convolution(x, g.weight(4, 4 // groups, *kernel), g.weight(4) if before[0] else None, window, groups)

    others = [lambda g, x: x, lambda g, x: g.matmul(x, g.weight(4, 4)), draw(scales_and_shifts())]
    return draw(st.sampled_from([convolve] * 4 + others))


@settings(max_examples=80)
@given(branches(), branches(), st.sampled_from(["add", "add", "add", 1, 3]))
def test_layers_side_by_side_keep_results(left, right, join):
    def build(g):
        x = feature_map(g)
        parts = [left(g, x), right(g, x)]
        return g.add(*parts) if join == "add" else g.concat(parts, join)

    assert_keeps_results(optimise, build)


@settings(max_examples=40)
@given(layers(), st.sampled_from(["add", 1, 3]))
def test_twin_layers_keep_results(layer, join):
    def build(g):
        x = feature_map(g)
        parts = [layer(g, x), layer(g, x)]
        return g.add(*parts) if join == "add" else g.concat(parts, join)

    assert_keeps_results(optimise, build)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_a_repvgg_block_becomes_one_convolution(groups):
    def build(g):
        x = feature_map(g, "n")
        branches = g.add(conv(g, x, 3, groups=groups), conv(g, x, 1, groups=groups))
        return g.sigmoid(g.add(branches, g.add(g.mul(x, g.weight(4, 1, 1)), g.weight(4, 1, 1))))

    assert kinds(assert_keeps_results(optimise, build)) == ["Convolution"]


@pytest.mark.parametrize(("second", "count"), [("sigmoid", 1), ("abs", 3)])
def test_concatenated_convolutions_merge_if_their_activations_agree(second, count):
    def build(g):
        x = feature_map(g)
        return g.concat([g.sigmoid(conv(g, x, 3, 2)), getattr(g, second)(conv(g, x, 3, 5))], 1)

    assert len(assert_keeps_results(optimise, build).nodes) == count


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from(["maximum", "sub"]), st.integers(0, 2), st.integers(-2, 2)), max_size=10))
def test_no_node_is_left_that_repeats_another(steps):
    def build(g):
        values = [g.input([3])]
        for name, first, second in steps:
            other = values[second % len(values)] if second >= 0 else float(second)
            values.append(getattr(g, name)(values[first % len(values)], other))
        return values

    nodes = assert_keeps_results(optimise, build).nodes
    assert len({(node.op, *(x.scalar() or x for x in node.inputs)) for node in nodes}) == len(nodes)


def test_random_numbers_are_drawn_as_often_as_asked():
    draw = Random(Distribution.UNIFORM, DType.FLOAT32)
    graph = build_graph(lambda g: [g.apply(draw, g.vector([3])) for _ in range(2)])
    optimise(graph)
    assert kinds(graph) == ["Random", "Random"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from([1, 1, 2, 3, "n", "m"]), min_size=3, max_size=3), st.permutations(range(4)))
def test_reshapes_and_idle_transposes_keep_results(shape, order):
    assert_keeps_results(optimise, lambda g: g.flatten(g.permute(g.unsqueeze(g.input(shape), [1]), order), 1))


def test_a_transpose_that_moves_nothing_joins_the_reshape_after_it():
    graph = assert_keeps_results(optimise, lambda g: g.flatten(g.permute(g.input(("n", 6, 1, 1)), [0, 2, 3, 1]), 1))
    assert kinds(graph) == ["Reshape"]


def shuffle(g, x, groups):
    grouped = g.reshape(x, [0, groups, x.shape[1] // groups, g.shape_of(x, 2)])
    return g.reshape(g.permute(grouped, [0, 2, 1, 3, 4]), g.shape_of(x))


@given(st.sampled_from([2, 3]), st.sampled_from([(2, 6, 3, 2), ("n", 6, "h", "w")]), st.sampled_from([0, 1, 2]))
def test_a_channel_shuffle_needs_no_fifth_dimension(groups, shape, reader_groups):
    def build(g):
        shuffled = shuffle(g, g.input(shape), groups)
        return conv(g, shuffled, groups=reader_groups) if reader_groups else shuffled

    graph = assert_keeps_results(optimise, build)
    assert max(node.output.rank for node in graph.nodes) == 4
    assert (kinds(graph) == ["Convolution"]) == (reader_groups == 1)
