"""Bad input through the real commands: one paragraph with the file and the cause, and an earlier output intact."""

import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from support.bundles import contents
from support.commands import MODELS, fails, npu_bridge, succeeds
from support.legacy_model import op, save_model

DIGITS, X = MODELS / "digits", {"x": ("float32", [1, 4])}
COMMANDS = {"convert": ["convert"], "compile": ["compile", "--target", "kirin"]}
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n".encode()


def relu(x, y):
    return op("relu", {"X": x}, {"Out": y})


def spoilt(name, spoil):
    def save(folder):
        file = shutil.copytree(MODELS / "detector", folder) / name
        file.write_bytes(spoil(file.read_bytes()))

    return save


def of_ops(*ops, **weights):
    return lambda folder: save_model(folder, ops, X, ["y"], weights)


def filled(*shape):
    return op("fill_constant", {}, {"Out": "y"}, shape=list(shape), value=1.0, dtype=5)


BAD_MODELS = {
    "truncated": (spoilt("inference.pdiparams", lambda data: data[:5000]), "cut short"),
    "empty": (spoilt("inference.pdmodel", lambda _: b""), "empty"),
    "lfs": (spoilt("inference.pdiparams", lambda _: LFS_POINTER), "git lfs pull"),
    "other weights": (spoilt("inference.pdiparams", lambda _: (DIGITS / "inference.pdiparams").read_bytes()), "model"),
    "cycle": (of_ops(relu("y", "t"), relu("t", "y")), "cycle"),
    "undefined": (of_ops(relu("ghost", "y")), "relu#0: its input X is the variable 'ghost', which nothing defines"),
    "filled to gigabytes": (of_ops(filled(50_000, 50_000)), "the limit is 1 GiB"),
    "broadcast to gigabytes": (
        of_ops(
            op("elementwise_add", {"X": "a", "Y": "b"}, {"Out": "y"}, axis=-1),
            a=np.ones((30_000, 1), np.float32),
            b=np.ones((1, 30_000), np.float32),
        ),
        "the limit is 1 GiB",
    ),
    "absurd size": (of_ops(op("tile", {"X": "x"}, {"Out": "y"}, repeat_times=[2**30, 2**30])), "1 TiB"),
}


@pytest.fixture(params=COMMANDS)
def earlier(request, tmp_path):
    """The start of a command whose output exists already, and a check that it is still as it was."""
    command = [*COMMANDS[request.param], "-o", tmp_path / "out" / "result"]
    succeeds(*command, of_ops(relu("x", "y"))(tmp_path / "first"))
    before = contents(tmp_path / "out")
    return command, lambda: contents(tmp_path / "out") == before


@pytest.mark.parametrize("kind", BAD_MODELS)
def test_a_bad_model(kind, earlier, tmp_path):
    (save, cause), (command, is_intact) = BAD_MODELS[kind], earlier
    save(tmp_path / "bad")
    message = fails(*command, tmp_path / "bad")
    assert str(tmp_path / "bad" / "inference.pd") in message and cause in message
    assert message.count("\n") == 1 and is_intact()


def with_small_files(command, on_excess):
    """Run `command` in a process whose files cannot grow past 10 kB."""
    pytest.importorskip("resource")
    script = f"""if True:
        import resource, signal, sys
        from npubridge.cli import main
        signal.signal(signal.SIGXFSZ, signal.{on_excess})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        sys.exit(main())
    """
    return subprocess.run([sys.executable, "-B", "-c", script, *command], capture_output=True, text=True)


def test_a_disk_that_fills_up(earlier):
    command, is_intact = earlier
    done = with_small_files([*command, MODELS / "detector"], "SIG_IGN")
    assert done.returncode == 1 and str(command[-1]) in done.stderr
    assert done.stderr.count("\n") == 1 and is_intact()


def test_a_kill_in_the_middle_of_writing(earlier, tmp_path):
    command, is_intact = earlier
    before = contents(tmp_path / "out")
    assert with_small_files([*command, MODELS / "detector"], "SIG_DFL").returncode == -signal.SIGXFSZ
    assert before.items() < contents(tmp_path / "out").items()
    succeeds(*command, tmp_path / "first")  # which also clears up
    assert is_intact()


@pytest.mark.parametrize("breaker", ["\n", "\r", "\x1b[1E", "\u2028", "\x85"])
def test_a_name_cannot_forge_a_line(breaker, tmp_path):
    x, t, y, odd = (f"{name}{breaker}FORGED" for name in ("x", "t", "y", "odd"))
    feeds = {x: ("float32", [1, 4])}
    good = save_model(tmp_path / "good", [relu(x, t), op("cumsum", {"X": t}, {"Out": y}, axis=1)], feeds, [y])
    unknown = save_model(tmp_path / "unknown", [op(odd, {"X": x}, {"Out": y})], feeds, [y])
    broken = save_model(tmp_path / "broken", [op("matmul_v2", {"X": x, "Y": x}, {"Out": y})], feeds, [y])
    np.save(tmp_path / "in.npy", np.ones((1, 4), np.float32))
    outcomes = [
        npu_bridge("compile", good, "--target", "kirin", "-o", tmp_path / "bundle"),
        npu_bridge("run", tmp_path / "bundle", "--inputs", tmp_path / "in.npy"),
        npu_bridge("inspect", good, "--target", "kirin"),
        npu_bridge("inspect", good, "--ir"),
        npu_bridge("inspect", unknown),
        npu_bridge("inspect", unknown, "--ir"),
        npu_bridge("convert", unknown, "-o", tmp_path / "m.onnx"),
    ]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0, 0, 1, 1, 1]
    assert outcomes[-1].err.count("\n") == 2  # our own list keeps its lines
    assert fails("convert", broken, "-o", tmp_path / "m.onnx").count("\n") == 1
    for outcome in outcomes:
        assert "FORGED" in outcome.out + outcome.err and f"{breaker}FORGED" not in outcome.out + outcome.err
