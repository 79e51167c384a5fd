"""One small model with weights and control flow, in every format."""

from functools import partial

import numpy as np

from support.legacy_model import SubBlock, op, save_model
from support.lite_model import save_nb
from support.pir_model import body, data, fetch, parameter, pir_op, save_pir, tensor, vector

WEIGHTS = {"w_2": np.arange(6, dtype=np.float32).reshape(3, 2), "w_10": np.array([-3, 4], np.int8)}
FEEDS = {"x": ("float32", [-1, 3])}
OPS = [
    op("mul", {"X": "x", "Y": "w_2"}, {"Out": "h"}, x_num_col_dims=1, scales=[0.5], names=["a"]),
    op("conditional_block", {"Cond": "w_10"}, {"Out": "y"}, sub_block=SubBlock([op("relu", {"X": "h"}, {"Out": "y"})])),
]
PIR_OPS = [
    parameter(1, "w_2", tensor(3, 2)),
    parameter(2, "w_10", tensor(2, dtype="i8")),
    data(3, "x", tensor(-1, 3)),
    pir_op("1.matmul", [3, 1], {4: tensor(-1, 2)}, transpose_x=False, axes=[1, 2], to={"#": "1.a_dtype", "D": "int8"}),
    pir_op("1.unbind", [4], {5: vector(tensor(-1), tensor(-1))}, value={"#": "1.a_scalar", "D": ["float32", 1.0]}),
    pir_op("0.slice", [5], {6: tensor(-1)}, index=1),
    pir_op("1.while", [2, 6], {7: tensor(-1)}, [body([pir_op("2.yield", [2, -1])], {-1: tensor(-1)})]),
    fetch(7, "y"),
]

_MODEL = {"ops": OPS, "feeds": FEEDS, "fetches": ["y"], "weights": WEIGHTS}
# Each takes a folder, saves the model there and returns the folder.
SAVERS = {
    "pdmodel": partial(save_model, **_MODEL),
    "separate": partial(save_model, **_MODEL, separate=True),
    "pir": partial(save_pir, ops=PIR_OPS, weights=WEIGHTS),
    **{f"nb-{meta}": partial(save_nb, **_MODEL, meta=meta) for meta in (0, 1, 2, "pair")},
}


def assert_is_tiny_model(model):
    assert [(var.name, var.dtype, var.shape) for var in model.program.inputs] == [("x", "float32", (-1, 3))]
    assert model.program.output_names == ["y"]
    assert model.scope.variables.keys() == WEIGHTS.keys()
    for name, expected in WEIGHTS.items():
        np.testing.assert_array_equal(model.scope[name], expected, strict=True)
        assert not model.scope[name].flags.writeable
