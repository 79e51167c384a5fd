"""A well-formed file with nonsense in it converts, or gets a `BridgeError`. Set FUZZ_EXAMPLES for a longer run."""

import os
import random
from contextlib import suppress

import numpy as np
import pytest

import npubridge
from differential import recordings
from differential.harness import FORMULA, all_cases
from npubridge.errors import BridgeError
from npubridge.frontend import load
from support.damage import damaged
from support.legacy_model import op, save_model
from support.pir_model import data, fetch, pir_op, save_pir, tensor

TARGETS = ("kirin", "ascend", "qnn", "rk3588")
CASES = [case for case in all_cases() if FORMULA not in case.sources]


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_one_thing_spoilt_in_a_recorded_model(tmp_path):
    converted = 0
    for seed in range(count := int(os.environ.get("FUZZ_EXAMPLES", "200"))):
        rng = random.Random(seed)
        case = rng.choice(CASES)
        model, harm = damaged(load(rng.choice(recordings.extract(case, tmp_path / case.name)) / "model"), rng)
        shapes = {x.name: [4 if size < 0 else size for size in x.shape or ()] for x in model.program.inputs}
        print(seed, case.name, harm)  # shown after a failure
        with suppress(BridgeError):
            npubridge.convert(model, tmp_path / "m.onnx", opset=rng.choice([11, 17, 21]))
            npubridge.compile(model, rng.choice(TARGETS), shapes, min_subgraph_macs=0).save(tmp_path / "bundle")
            converted += 1
    assert count / 4 < converted < count


def test_an_in_place_op_that_reads_its_own_result(tmp_path):
    save_pir(tmp_path, [data(1, "x", tensor(2)), pir_op("1.relu_", [2], {2: tensor(2)}), fetch(2, "y")], {})
    with pytest.raises(BridgeError, match=r"inference\.json"):
        npubridge.convert(tmp_path, tmp_path / "m.onnx")


def test_groups_that_do_not_divide_the_channels(tmp_path):
    window = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1]}
    ops = [op("conv2d_transpose", {"Input": "x", "Filter": "w"}, {"Output": "y"}, groups=2, **window)]
    save_model(tmp_path, ops, {"x": ("float32", [1, 3, 4, 4])}, ["y"], {"w": np.ones((3, 1, 1, 1), np.float32)})
    with pytest.raises(BridgeError, match="do not divide into 2 groups"):
        npubridge.convert(tmp_path, tmp_path / "m.onnx")


@pytest.mark.parametrize("target", TARGETS)
def test_a_huge_tensor_gets_no_huge_table(target, tmp_path):
    resize = op("bicubic_interp_v2", {"X": "x"}, {"Out": "y"}, out_h=2, out_w=50_000, interp_method="bicubic")
    save_model(tmp_path, [resize], {"x": ("float32", [1, 1, 2, 30_000])}, ["y"])
    npubridge.compile(tmp_path, target).save(tmp_path / "bundle")
    assert sum(file.stat().st_size for file in (tmp_path / "bundle").iterdir()) < 10 << 20
