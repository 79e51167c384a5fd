import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from npubridge.errors import BackendError, BundleError, UsageError
from npubridge.runtime import Runner, precompile
from npubridge.runtime.ort import ort
from npubridge.runtime.providers import library_name
from support.bundles import contents, spec, write_bundle, write_split_bundle

needs_qnn = pytest.mark.skipif(not find_spec("onnxruntime_qnn"), reason="needs the qnn extra")
X = np.array([[-1, 2, 0], [3, -4, 5]], np.float32)


def npu_bundle(folder, body):
    graph = "g (float[2,3] x) => (float[2,3] y) " + body
    return write_bundle(folder, [spec("x", 2, 3)], [spec("y", 2, 3)], [("npu", graph)])


def test_weights_must_fit_the_share_of_the_device_in_use(tmp_path):
    bundle = write_split_bundle(tmp_path, weight_bytes=600, device_memory_bytes=1000)
    Runner(bundle, backend_config=["model-load-limit-device-0=0.6", "model-load-limit-device-1=0.1"])
    with pytest.raises(BackendError, match=r"600 bytes, and model-load-limit-device-0=0\.5 allows 500"):
        Runner(bundle, backend_config="model-load-limit-device-0=0.5")
    with pytest.raises(BackendError, match="allows 500"):
        Runner(write_split_bundle(tmp_path, weight_bytes=600, device_memory_bytes=500))
    with pytest.raises(BackendError, match="states no device memory"):
        Runner(write_split_bundle(tmp_path), backend_config="model-load-limit-device-0=0.5")


def test_a_missing_or_broken_provider_is_an_error_even_with_fallback(tmp_path):
    bundle = write_split_bundle(tmp_path / "bundle")
    with pytest.raises(BackendError, match="rknpu backend is not installed"):
        Runner(bundle, "rknpu", allow_fallback=True)
    with pytest.raises(BackendError, match="no such folder"):
        Runner(bundle, backend_config={"backend-directory": tmp_path / "missing"})
    (tmp_path / library_name("acme")).write_text("not a library")
    with pytest.raises(BackendError, match=r"cannot load .*acme"):
        Runner(bundle, "acme", {"backend-directory": tmp_path}, allow_fallback=True)


@pytest.mark.skipif("AzureExecutionProvider" not in ort.get_available_providers(), reason="not in this build")
def test_a_built_in_provider_that_takes_nothing(tmp_path):
    # Stock ONNX Runtime has one other provider. It takes no standard op, so it stays idle here.
    bundle = write_split_bundle(tmp_path, min_backend_versions={"azure": 3})
    with pytest.raises(BackendError, match=r"does not take npu_0\.onnx whole: it leaves Relu, Mul to the CPU"):
        Runner(bundle, "azure")
    assert Runner(bundle, "azure", "azure,version=3", allow_fallback=True).partitions[0].backend == "cpu"
    with pytest.raises(BackendError, match="needs azure version 3"):
        Runner(bundle, "azure", "azure,version=2", allow_fallback=True)


def test_only_qnn_precompiles(tmp_path):
    with pytest.raises(UsageError, match="only the qnn backend"):
        precompile(write_split_bundle(tmp_path), "cpu")


@needs_qnn
def test_qnn_computes_in_half_precision_from_many_threads(tmp_path):
    runner = Runner(write_split_bundle(tmp_path, scale=2.1), "qnn")
    assert [partition.backend for partition in runner.partitions] == ["qnn", "cpu"]
    with ThreadPoolExecutor(8) as pool:
        results = np.array(list(pool.map(lambda n: runner.run({"x": X * n})["y"], range(16))))
    np.testing.assert_allclose(results, [np.maximum(X * n, 0) * 2.1 for n in range(16)], rtol=2e-3)
    assert results[1, 0, 1] == pytest.approx(2 * float(np.float16(2.1)), abs=1e-5)


@needs_qnn
def test_qnn_takes_a_quantised_partition_with_its_ends(tmp_path):
    body = """<float s = {0.05}, uint8 z = {128}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  t = Tanh(d)
        r = QuantizeLinear(t, s, z)  y = DequantizeLinear(r, s, z)
    }"""
    np.testing.assert_allclose(Runner(npu_bundle(tmp_path, body), "qnn").run({"x": X})["y"], np.tanh(X), atol=0.05)


@needs_qnn
def test_qnn_names_what_it_leaves_unless_fallback_is_allowed(tmp_path):
    bundle = npu_bundle(tmp_path, "{ r = Relu(x) [odd] y = Softsign(r) }")
    for attempt in (Runner, precompile):
        with pytest.raises(BackendError, match=r"leaves Softsign 'odd' to the CPU.*--allow-fallback"):
            attempt(bundle, "qnn")
    runner = Runner(bundle, "qnn", allow_fallback=True)
    assert runner.partitions[0].backend == "qnn+cpu"
    assert runner.run({"x": X})["y"][1, 0] == pytest.approx(0.75, abs=1e-3)
    (bundle / "npu_0.onnx").write_bytes(b"\xff" * 9)
    with pytest.raises(BundleError, match="damaged"):
        Runner(bundle, "qnn")


@needs_qnn
def test_qnn_is_looked_up_in_the_backend_directory(tmp_path):
    bundle = write_split_bundle(tmp_path)
    installed = Path(pytest.importorskip("onnxruntime_qnn").get_library_path()).parent
    assert Runner(bundle, "qnn", {"backend-directory": installed}).partitions[0].backend == "qnn"
    with pytest.raises(BackendError, match="does not exist"):
        Runner(bundle, "qnn", {"backend-directory": tmp_path})
    with pytest.raises(BackendError, match="device-id is 7"):
        Runner(bundle, "qnn", "device-id=7")


@needs_qnn
def test_a_second_soc_cannot_change_the_simulator_under_a_living_runner(tmp_path):
    living = Runner(bundle := write_split_bundle(tmp_path), "qnn")
    with pytest.raises(BackendError, match=r"one SoC at a time.*57"):
        Runner(bundle, "qnn", "qnn,version=69")
    del living
    assert "SM8750" in Runner(bundle, "qnn", "qnn,version=69").notice


@needs_qnn
def test_a_binary_does_not_depend_on_its_folder(tmp_path):
    script = "import sys, npubridge.runtime as runtime; runtime.precompile(sys.argv[1])"
    for name in "ab":  # in processes of their own, because QNN numbers the graphs that it compiles
        subprocess.run([sys.executable, "-c", script, write_split_bundle(tmp_path / name)], check=True)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@needs_qnn
def test_precompiled_binaries_serve_their_soc(tmp_path):
    bundle = write_split_bundle(tmp_path)
    assert precompile(bundle, "qnn", "qnn,version=SM8650").min_backend_versions == {"qnn": 57}

    def file_run_by(*arguments):
        runner = Runner(bundle, *arguments)
        np.testing.assert_allclose(runner.run({"x": X})["y"], np.maximum(X, 0) * 2, rtol=1e-3)
        return runner.partitions[0].file

    assert file_run_by("qnn") == "npu_0.qnn.onnx"
    assert file_run_by("qnn", "qnn,version=69") == file_run_by("qnn", "use-precompiled=false") == "npu_0.onnx"
    assert file_run_by("cpu") == "npu_0.onnx"
    for older in (43, 60):
        with pytest.raises(BackendError, match=rf"needs qnn version 57 \(SM8650\).*this is version {older}"):
            Runner(bundle, "qnn", f"qnn,version={older}")
    (bundle / "npu_0.qnn.onnx").write_bytes(b"from another SDK")
    assert file_run_by("qnn") == "npu_0.onnx"
