"""What `scripts/scale.py` measures, on small models and without a clock."""

import io
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import npubridge
import scale_models
from npubridge import progress
from npubridge.emit import blocks, files
from npubridge.runtime.ort import ort
from support.commands import MODELS

WRITE_ALL = """
import sys, npubridge
for name, shapes in ("detector", None), ("text_line", {"x": (1, 3, 48, 320)}):
    npubridge.convert(f"{sys.argv[1]}/{name}", f"{name}.onnx")
    npubridge.compile(f"{sys.argv[1]}/{name}", "kirin", shapes).save(name)
print(*sys.modules)
"""


@pytest.mark.parametrize("build", scale_models.GRAPHS)
def test_work_grows_in_step_with_the_model(build, tmp_path):
    def calls(ops):
        build(model := tmp_path / str(ops), ops)
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            npubridge.compile(model).save(model / "bundle")
        finally:
            sys.setprofile(None)
        return len(events)

    calls(4)  # imports
    assert calls(800) < 4.2 * calls(200)


@pytest.mark.parametrize("build", scale_models.WEIGHTS)
def test_weights_reach_external_data_without_filling_the_heap(build, tmp_path, monkeypatch):
    size = 16 << 20
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64 << 10)
    monkeypatch.setattr(files, "MAX_INLINE_BYTES", size // 2)
    reference = build(tmp_path / "model", size)

    def write():
        npubridge.convert(tmp_path / "model", tmp_path / "model.onnx")
        npubridge.compile(tmp_path / "model").save(tmp_path / "bundle")

    write()  # imports
    tracemalloc.start()
    write()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size / 8
    assert len(list(tmp_path.rglob("*.data"))) == 2
    session = ort.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    feeds = {"x": np.random.default_rng(0).standard_normal(session.get_inputs()[0].shape, np.float32)}
    for y in *session.run(None, feeds), *npubridge.Predictor(tmp_path / "bundle").run(feeds).values():
        np.testing.assert_allclose(y, reference(feeds["x"]), atol=1e-3)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_long_work_shows_progress_only_on_a_terminal(is_terminal, tmp_path, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr(progress, "QUIET_SECONDS", -1)
    monkeypatch.setattr(sys, "stderr", stream := Stream())
    npubridge.convert(MODELS / "detector", tmp_path / "model.onnx")
    if is_terminal:
        assert all(stage in stream.getvalue() for stage in ("reading", "converting", "rewriting", "writing weights"))
    else:
        assert stream.getvalue() == ""


def test_output_is_the_same_under_any_hash_seed_and_needs_no_slow_import(tmp_path):
    def written(seed):
        (folder := tmp_path / seed).mkdir()
        environment = os.environ | {"PYTHONHASHSEED": seed}
        modules = subprocess.check_output([sys.executable, "-c", WRITE_ALL, MODELS], cwd=folder, env=environment)
        assert {b"onnx", b"onnxruntime", b"tqdm"}.isdisjoint(modules.split())
        return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    assert written("1") == written("2") != {}
