import json
import shutil

import pytest

import npubridge
from npubridge.report import write_report
from npubridge.report.runs import Run, find_runs
from support.commands import MODELS, fails, succeeds
from support.legacy_model import op, save_model


@pytest.mark.parametrize("command", ["inspect", "verify", "compile"])
def test_the_models_files_are_never_replaced(command, tmp_path):
    model = shutil.copytree(MODELS / "detector", tmp_path / "model")
    more = ("--target", "kirin", "-o", tmp_path / "bundle") if command == "compile" else ()
    assert "never replaced" in fails(command, model, *more, "--report", model / "inference.pdiparams")
    assert (model / "inference.pdiparams").read_bytes() == (MODELS / "detector/inference.pdiparams").read_bytes()
    assert not (tmp_path / "bundle").exists()


def test_nor_are_the_inputs_or_a_file_of_the_bundle(tmp_path):
    inputs, model = shutil.copy(MODELS / "detector/inputs.npz", tmp_path), MODELS / "detector"
    assert "never replaced" in fails("verify", model, "--inputs", inputs, "--report", inputs)
    compile = ("compile", model, "--target", "kirin", "-o", tmp_path / "bundle")
    assert "beside it" in fails(*compile, "--report", tmp_path / "bundle/manifest.json")


def test_a_failed_write_leaves_the_earlier_report(tmp_path, monkeypatch):
    def write_half(path, content):
        path.write_text("<!doctype")
        raise OSError(28, "No space left on device")

    (file := tmp_path / "r.html").write_text("earlier")
    monkeypatch.setattr(type(file), "write_bytes", write_half)
    with pytest.raises(npubridge.BridgeError, match="disk is full"):
        write_report(npubridge.inspect(MODELS / "digits"), file)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("r.html", "earlier")]


def test_the_same_model_gives_the_same_page_and_json_stays_json(tmp_path):
    for name in "ab":
        assert json.loads(succeeds("inspect", MODELS / "detector", "--json", "--report", tmp_path / name))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_runs_are_like_nodes_in_a_row_or_a_block_that_repeats(tmp_path):
    kinds = ["sin"] * 3 + ["softmax", "tanh"] * 4 + ["sin", "softmax"]
    ops = [op(kind, {"X": f"t{number}"}, {"Out": f"t{number + 1}"}) for number, kind in enumerate(kinds)]
    model = save_model(tmp_path, ops, {"t0": ("float32", [1, 8])}, [f"t{len(kinds)}"])
    assert find_runs(npubridge.inspect(model).graph.nodes) == [Run(0, 1, 3), Run(3, 2, 4)]
