import pytest

from npubridge.errors import UnsupportedError, UsageError
from npubridge.frontend import BlockRef, Dialect, load
from support.legacy_model import SubBlock, op, save_model
from support.lite_model import save_nb

X = {"x": ("float32", [1, 2])}
KERNEL = "__@kernel_type_attr@__"


def step(name, source, target, **attrs):
    return op(name, {"X": source}, {"Out": target}, **attrs)


@pytest.mark.parametrize("meta", [0, 1, 2, "pair"])
def test_ops_keep_their_attributes_and_reused_names(tmp_path, meta):
    attrs = {"i": -1, "zero": 0, "f": 0.5, "s": "relu6", "b": True, "l": 2**40, KERNEL: "scale/def/4/1/1"}
    attrs |= {"is": [1, -2], "fs": [0.25], "ss": ["a", "卷积"], "bs": [True, False], "ls": [2**40], "none": []}
    ops = [step("scale", "x", "slot", **attrs), step("relu", "slot", "slot")]
    program = load(save_nb(tmp_path, ops, X, ["slot"], meta=meta)).program
    assert repr(program.blocks[0].ops) == repr(ops)
    assert program.dialect is Dialect.LITE


def test_subgraphs_are_inlined_at_any_depth(tmp_path):
    loop = op("while", sub_block=SubBlock([op("subgraph", sub_block=SubBlock([step("exp", "b", "b")]))]))
    subgraph = op("subgraph", sub_block=SubBlock([step("abs", "a", "b"), loop]))
    blocks = load(
        save_nb(tmp_path, [step("relu", "x", "a"), subgraph, step("tanh", "b", "y")], X, ["y"])
    ).program.blocks
    assert [[each.type for each in block.ops] for block in blocks] == [
        ["relu", "abs", "while", "tanh"],
        [],
        ["exp"],
        [],
    ]
    assert (blocks[0].ops[2].attrs["sub_block"], blocks[2].parent) == (BlockRef(2), 0)
    assert "b" in blocks[0].variables


def test_optimised_protobuf_is_lite(tmp_path):
    subgraph = op("subgraph", sub_block=SubBlock([step("abs", "x", "y")]), **{KERNEL: "subgraph/def/18/4/1"})
    fetch = op("fetch", {"X": "y"}, {"Out": "fetch"}, col=0, **{KERNEL: "fetch/def/1/4/2"})
    program = load(save_model(tmp_path, [subgraph, fetch], X, [])).program
    assert (program.dialect, program.blocks[0].ops[0].type) == (Dialect.LITE, "abs")


@pytest.mark.parametrize(
    ("ops", "dtype", "shape"),
    [
        ([step("calib", "x", "q"), op("conv2d", {"Input": "q"}, {"Output": "y"})], "float32", (-1, -1, -1, -1)),
        ([op("lookup_table", {"Ids": "x"}, {"Out": "y"})], "int64", None),
        ([step("scale", "x", "y", **{KERNEL: "scale/def/4/3/1"})], "int32", None),
        ([step("cast", "x", "y", in_dtype=20)], "uint8", None),
    ],
)
def test_untyped_input_of_an_early_file(tmp_path, ops, dtype, shape):
    (var,) = load(save_nb(tmp_path, ops, {"x": ("bool", [])}, ["y"], meta=0)).program.inputs
    assert (var.dtype, var.shape) == (dtype, shape)


def test_sparse_convolution_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match=r"sparse_conv2d.*--sparse_model"):
        load(save_nb(tmp_path, [step("sparse_conv2d", "x", "y")], X, ["y"]))


def test_later_meta_version_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="meta version 3"):
        load(save_nb(tmp_path, [], X, ["x"], meta=3))


def test_nb_takes_no_weights_file(tmp_path):
    with pytest.raises(UsageError, match="holds its own weights"):
        load(save_nb(tmp_path, [], X, ["x"]), params=tmp_path / "model.nb")
