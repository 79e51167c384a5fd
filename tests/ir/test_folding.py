import tracemalloc

import numpy as np
import pytest

from npubridge.errors import ModelError
from npubridge.ir import ActivationMode, DType, to_text
from npubridge.ir.ops.window import Window
from support.ir_graphs import GraphBuilder, kinds, run


def test_constants_fold_as_they_are_built():
    g = GraphBuilder()
    assert g.add(g.mul(g.const([1.0, 2.0]), 3), 1).tolist() == [4, 7]
    assert not g.nodes


def test_a_partly_known_shape_becomes_a_constant_reshape():
    g = GraphBuilder()
    x = g.input(("n", 6, "w"))
    graph = g.graph(g.reshape(x, [g.dim(x, 0), g.div(g.gather(g.shape_of(x), 1, 0), 2), 2, g.dim(x, 2)]))
    assert kinds(graph) == ["Reshape"]
    assert graph.outputs["y0"].shape == ("n", 3, 2, "w")
    assert run(graph, {"x0": np.zeros((4, 6, 7), np.float32)})["y0"].shape == (4, 3, 2, 7)


def test_transposes_that_cancel_leave_nothing():
    g = GraphBuilder()
    x = g.input((1, 4, 5, 3))
    assert g.from_nchw(g.to_nchw(x, "NHWC"), "NHWC") is x


def test_large_constants_are_computed_only_when_read():
    g, weight = GraphBuilder(), np.ones((1024, 1024), np.float32)
    tracemalloc.start()
    scaled = [g.mul(g.const(weight), factor) for factor in range(2, 12)]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < weight.nbytes / 10
    assert scaled[-1].array[5, 5] == 11


def test_a_long_chain_on_a_large_constant_does_not_recurse():
    g = GraphBuilder()
    value = g.const(np.zeros(4096, np.float32))
    for _ in range(3000):
        value = g.add(value, 1)
    assert value.array[0] == 3000


def test_a_constant_that_would_swell_the_file_is_made_at_run_time():
    g = GraphBuilder()
    assert kinds(g.graph(g.full([4096, 4096], 1, DType.FLOAT32))) == ["Expand"]


def test_a_constant_of_gigabytes_is_refused():
    with pytest.raises(ModelError, match="limit is 1 GiB"):
        GraphBuilder().full([2**15, 2**15], 1, DType.FLOAT32)


def test_a_constant_cannot_swell_step_by_step():
    g = GraphBuilder()
    value = g.full([1 << 20], 1, DType.FLOAT32)
    for _ in range(10):
        value = g.concat([value, value], 0)
    assert sum(x.descriptor.nbytes for x in g.graph(value).constants()) <= 32 << 20


def test_the_text_form_shows_descriptors_modes_and_paddle_ops():
    g = GraphBuilder()
    g.paddle_op("conv2d#0")
    y = g.convolution(g.input((1, 3, 8, 8), name="x"), g.weight(4, 3, 3, 3), None, Window.plain())
    text = to_text(g.graph(g.activation(y, ActivationMode.LEAKY_RELU, 0.25)))
    for part in "%x: float32[1, 3, 8, 8] NCHW = Data", "= Const", "float32[1, 4, 6, 6] NCHW = Convolution(%x,":
        assert part in text
    assert "mode=leaky_relu:5, alpha=0.25)  # conv2d#0" in text
