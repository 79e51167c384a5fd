import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from differential.compare import close
from support.commands import MODELS, fails, npu_bridge, succeeds
from support.legacy_model import op, save_model

DETECTOR, LINE = MODELS / "detector", MODELS / "text_line"


@pytest.mark.parametrize("target", ["kirin", "ascend", "qnn", "rk3588"])
def test_compile_then_run_gives_paddles_outputs(target, tmp_path):
    printed = succeeds("compile", DETECTOR, "--target", target, "-o", tmp_path / "bundle")
    for part in "1 NPU subgraph, 1 host subgraph", "MACs (100%)", "Crossing the boundary", "multiclass_nms3#":
        assert part in printed
    ran = npu_bridge("run", tmp_path / "bundle", "--inputs", DETECTOR / "inputs.npz", "-o", tmp_path / "out.npz")
    assert "stand-in" in ran.err
    got, expected = np.load(tmp_path / "out.npz"), np.load(DETECTOR / "expected.npz")
    assert list(got) == list(expected)
    close()(list(got.values()), list(expected.values()))


def test_run_can_time_each_partition(tmp_path):
    succeeds("compile", DETECTOR, "--target", "kirin", "-o", tmp_path)
    timed = succeeds("run", tmp_path, "--inputs", DETECTOR / "inputs.npz", "--profile").splitlines()
    assert [line.split()[0] for line in timed if line.endswith(" ms")] == ["npu_0.onnx", "host_0.onnx", "total"]


def test_compiling_a_dynamic_model_prints_the_flag_to_add(tmp_path):
    assert "--shape x=1,3,48,W" in fails("compile", LINE, "--target", "kirin", "-o", tmp_path / "bundle")
    assert not list(tmp_path.iterdir())


def test_paddle2onnxs_command_works(tmp_path):
    succeeds(
        *("convert", "--model_dir", DETECTOR, "--model_filename", "inference.pdmodel"),
        *("--params_filename", "inference.pdiparams", "--save_file", tmp_path / "new" / "m.onnx"),
        *("--opset_version", "13", "--enable_onnx_checker", "True"),
    )
    assert onnx.load(tmp_path / "new" / "m.onnx").opset_import[0].version == 13


def test_the_models_own_files_are_never_replaced(tmp_path):
    model = shutil.copytree(DETECTOR, tmp_path / "model")
    before = {file: file.read_bytes() for file in model.iterdir()}
    fails("convert", model, "-o", model / "inference.pdiparams")
    fails("compile", model, "--target", "kirin", "-o", model)
    assert {file: file.read_bytes() for file in model.iterdir()} == before


def test_inspect_lists_every_op_and_the_split_as_json():
    facts = json.loads(succeeds("inspect", DETECTOR, "--target", "kirin", "--json"))
    assert facts["inputs"][0] == {"name": "image", "dtype": "float32", "shape": [1, 3, 96, 96]}
    assert len(facts["ops"]) == sum(facts["op_counts"].values())
    assert {op["name"] for op in facts["partitioning"]["host_ops"]} < {op["name"] for op in facts["ops"]}
    listing = succeeds("inspect", DETECTOR)
    assert all(op["name"] in listing and op["outputs"][0] in listing for op in facts["ops"])


def test_inspect_takes_the_opset_of_a_target():
    assert "opsets up to 19" in npu_bridge("inspect", DETECTOR, "--target", "rk3588", "--opset", "21").err
    assert "needs --target" in npu_bridge("inspect", DETECTOR, "--opset", "13").err


def test_inspect_prints_the_ir_with_fused_activations():
    assert "activation=(mode=" in succeeds("inspect", MODELS / "digits", "--ir")


def test_inspect_still_lists_a_model_that_does_not_convert_and_names_stay_text(tmp_path):
    save_model(tmp_path, [op("odd\x1b[2J", {"X": "x"}, {"Out": "y"})], {"x": ("float32", [1])}, ["y"])
    outcome = npu_bridge("inspect", tmp_path)
    assert outcome.status == 1
    assert r"odd\x1b[2J: no converter" in outcome.out
    assert "\x1b" not in outcome.out


def test_outputs_cuts_off_the_post_processing(tmp_path):
    ops = json.loads(succeeds("inspect", DETECTOR, "--json"))["ops"]
    head = next(op for op in ops if op["type"] == "yolo_box")["inputs"]
    head = next(name for name in head if name != "im_size")
    printed = succeeds("compile", DETECTOR, "--target", "kirin", "--outputs", head, "-o", tmp_path)
    assert "1 NPU subgraph, 0 host subgraphs" in printed
    assert [spec["name"] for spec in json.loads((tmp_path / "manifest.json").read_text())["outputs"]] == [head]


def test_targets_say_which_were_checked_against_a_compiler():
    listed = succeeds("targets")
    assert all(name in listed for name in ("huawei_kirin_npu", "huawei_ascend_npu", "qualcomm_qnn", "rk3588"))
    assert listed.count("published tables") >= 2


def test_separate_processes_write_the_same_bytes_quietly_and_without_onnx_runtime(tmp_path):
    script = (
        "import sys, npubridge; npubridge.convert(sys.argv[1], sys.argv[2] + '/m.onnx');"
        "npubridge.compile(sys.argv[1], 'kirin').save(sys.argv[2] + '/bundle'); assert 'onnxruntime' not in sys.modules"
    )
    written = []
    for seed in "12":
        command = [sys.executable, "-c", script, DETECTOR, tmp_path / seed]
        done = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
        written.append({file.name: file.read_bytes() for file in (tmp_path / seed).rglob("*.*")})
    assert written[0] == written[1]
