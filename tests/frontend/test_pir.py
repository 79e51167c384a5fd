import math

import numpy as np
import pytest

from npubridge.errors import ModelError
from npubridge.frontend import BlockRef, Dialect, VarInfo, load
from npubridge.ir.dtypes import DType
from support.pir_model import attribute, body, data, fetch, parameter, pir_op, save_pir, tensor, vector

T = tensor(2)
X = data(1, "x", T)


def program_of(folder, *ops):
    return load(save_pir(folder, [X, *ops])).program


def test_vectors_become_lists_of_names(tmp_path):
    program = program_of(
        tmp_path,
        pir_op("1.split", [1, 0], {2: vector(T, tensor(-1, dtype="i64"))}),
        pir_op("0.split", [2], {3: T, 4: T}),
        pir_op("0.slice", [2], {5: T}, index=0),
        pir_op("0.combine", [4, 1, 5], {6: vector(T, T, T)}),
        pir_op("1.concat_", [6], {7: T, 8: {"#": "NULL"}}),
        fetch(3, "second", col=1),
        fetch(7, "first", col=0),
    )
    split, concat = program.blocks[0].ops
    assert (split.inputs, split.outputs) == ({"0": ["x"], "1": []}, {"0": ["split_0.out0.0", "split_0.out0.1"]})
    assert (concat.type, concat.inputs) == ("concat_", {"0": ["split_0.out0.1", "x", "split_0.out0.0"]})
    assert concat.outputs == {"0": ["concat_0.out0"], "1": []}
    assert program.blocks[0].variables["split_0.out0.1"] == VarInfo("split_0.out0.1", DType.INT64, (-1,))
    assert (program.outputs, program.output_names) == (["concat_0.out0", "split_0.out0.0"], ["first", "second"])
    assert program.dialect is Dialect.PIR


@pytest.mark.parametrize(
    ("encoded", "expected"),
    [
        ({"#": "1.a_dtype", "D": "bfloat16"}, DType.BFLOAT16),
        ({"#": "1.a_dtype", "D": "Undefined(ALL_DTYPE)"}, None),
        ({"#": "1.a_intarray", "D": [-1, 2**40]}, [-1, 2**40]),
        ({"#": "1.a_scalar", "D": ["int64", 2**62 + 1]}, 2**62 + 1),
        ({"#": "1.a_scalar", "D": ["float32", 1]}, 1.0),
        ({"#": "1.a_scalar", "D": ["complex64", 1.0, 2.0]}, 1 + 2j),
        ({"#": "1.a_place", "D": [1, 0, ""]}, "cpu"),
        ({"#": "1.a_layout", "D": "NHWC"}, "NHWC"),
        ({"#": "0.a_f32", "D": 1}, 1.0),
        ({"#": "0.a_f32", "VD": "NaN"}, math.nan),
        (attribute([{"#": "0.a_f64", "VD": "-INF"}, 0.5]), [-math.inf, 0.5]),
    ],
)
def test_attributes(tmp_path, encoded, expected):
    program = program_of(tmp_path, pir_op("3.my_op", [1], {2: T}, value=encoded, struct_name="/Net/"), fetch(2))
    (op,) = program.blocks[0].ops
    assert (op.type, repr(op.attrs)) == ("my_op", repr({"value": expected}))


def test_control_flow(tmp_path):
    branches = [body([pir_op("1.relu", [-1], {2: T}), pir_op("2.yield", [2])]), body([pir_op("2.yield", [1])])]
    loop = body([pir_op("1.if", [1], {3: T}, branches), pir_op("2.yield", [1, 3])], {-1: T})
    main, loop, then, otherwise = program_of(tmp_path, pir_op("1.while", [1, 1], {4: T}, [loop]), fetch(4)).blocks
    assert main.ops[0].attrs == {"body": BlockRef(1)}
    assert (loop.arguments, loop.results) == (["while_0.arg0"], ["x", "if_0.out0"])
    assert loop.ops[0].attrs == {"true_block": BlockRef(2), "false_block": BlockRef(3)}
    assert (then.parent, then.ops[0].inputs, then.results) == (1, {"0": ["while_0.arg0"]}, ["relu_0.out0"])
    assert (otherwise.ops, otherwise.results) == ([], ["x"])


def test_tensor_arrays_are_declared(tmp_path):
    array = {"#": "1.t_dense_tensor_array", "D": [{"#": "0.t_f32"}, [-1, 3], "NCHW"]}
    variables = program_of(tmp_path, pir_op("1.create_array", [], {2: array}), fetch(1)).blocks[0].variables
    assert variables["create_array_0.out0"] == VarInfo("create_array_0.out0", DType.FLOAT32, (-1, 3), is_array=True)


def test_derived_names_avoid_given_ones(tmp_path):
    ops = [pir_op("1.relu", [1], {2: T}), pir_op("1.relu_", [2], {3: T}), data(4, "relu_0.out0", T)]
    program = program_of(tmp_path, *ops, fetch(2, "relu_1.out0"))
    assert [op.output_names() for op in program.blocks[0].ops] == [["relu_0.out0_"], ["relu_1.out0_"]]


@pytest.mark.parametrize("flags", [(0, 0, 1), ()])
def test_dropout_state_is_not_in_the_weights_file(tmp_path, flags):
    ops = [X, parameter(2, "a", T, flags), parameter(3, "b", T), pir_op("1.rnn", [1, 0, 3, 0, 2], {4: T}), fetch(4)]
    model = load(save_pir(tmp_path, ops, {"b": np.float32([1, 2])}))
    assert list(model.scope.variables) == ["b"]
    assert model.program.blocks[0].ops[0].input_names() == ["x", "b"]


def test_persistable_data_is_a_weight(tmp_path):
    buffer = data(2, "buffer", T) | {"OA": [{"N": "persistable", "AT": attribute([True])}]}
    model = load(save_pir(tmp_path, [X, buffer, fetch(2)], {"buffer": np.float32([1, 2])}))
    assert ([var.name for var in model.program.inputs], model.scope["buffer"].tolist()) == (["x"], [1, 2])


@pytest.mark.parametrize(
    ("ops", "cause"),
    [
        ([pir_op("1.relu", [3], {2: T}), pir_op("1.relu", [2], {3: T}), fetch(3)], "%3 is undefined .* cycle"),
        ([pir_op("1.relu", [1], {1: T}), fetch(1)], "%1 is defined twice"),
        ([pir_op("0.split", [1], {2: T, 3: T}), fetch(2)], "not a whole Paddle 3 program"),
        ([], "no outputs"),
    ],
)
def test_malformed_programs(tmp_path, ops, cause):
    with pytest.raises(ModelError, match=rf"inference\.json .*{cause}"):
        program_of(tmp_path, *ops)


def test_malformed_attribute_names_the_op(tmp_path):
    program = program_of(tmp_path, pir_op("1.elu", [1], {2: T}, alpha={"#": "0.a_f32", "D": None}), fetch(2))
    with pytest.raises(ModelError, match="'alpha' of a elu op"):
        program.blocks[0].ops[0].attrs["alpha"]
