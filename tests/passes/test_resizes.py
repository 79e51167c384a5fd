from hypothesis import given, settings
from hypothesis import strategies as st

from npubridge.ir import DType
from npubridge.ir.ops.resize import Coordinates, Resize, ResizeMode, Rounding
from npubridge.passes import optimise
from support.ir_graphs import assert_keeps_results, assert_same_results, build_graph, random_inputs, run
from support.layers import conv, pairs

resizes = st.builds(Resize, *map(st.sampled_from, (ResizeMode, Coordinates, Rounding)), st.just(()))


@settings(max_examples=60)
@given(resizes, st.sampled_from([1, "n", "n"]), pairs(1, 3), pairs(3, 6, 7, 9))
def test_a_whole_multiple_of_a_dynamic_batch_is_resized_by_factors(op, batch, before, after):
    graph = build_graph(lambda g: g.apply(op, conv(g, g.input((batch, 4, *before))), g.const(after, DType.INT64)))
    inputs = random_inputs(graph)
    expected = run(graph, inputs)
    assert_keeps_results(optimise, graph, inputs)
    assert_same_results(run(graph, inputs, optimised=True), expected)
    is_whole = after[0] % before[0] == after[1] % before[1] == 0
    assert bool(graph.nodes[-1].op.scales) == (is_whole and batch == "n")
