"""A vendor's toolchain in a worker process, and its verdict on an ONNX file."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from npubridge.runtime import cpu_session

VENDORS = {"qnn": ("qnn", "57"), "rk3588": ("rknn", "rk3588")}  # by target: the toolchain and its default device
HALF_PRECISION_TOLERANCE = 0.02  # of an output's largest value


def add_vendor_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has the vendor's toolchain")
    parser.add_argument("--device", help="QNN's soc_model (default 57), or RKNN's target_platform (default rk3588)")


class Vendor:
    def __init__(self, target: str, python: str, device: str | None) -> None:
        toolchain, default = VENDORS[target]
        command = [python, str(Path(__file__).with_name("vendor_worker.py")), toolchain, device or default]
        self._worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self) -> "Vendor":
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.communicate()

    def objection(self, model: Path, feeds: dict[str, np.ndarray] | None = None) -> str:
        """Why the NPU does not take `model` whole or, given `feeds`, does not compute it; empty if it does."""
        assert self._worker.stdin and self._worker.stdout
        with tempfile.TemporaryDirectory() as scratch:
            inputs, outputs = f"{scratch}/inputs.npz", f"{scratch}/outputs.npz"
            np.savez(inputs, **feeds or {})
            job = {"model": str(model.resolve()), "inputs": inputs if feeds else None, "outputs": outputs}
            print(json.dumps(job), file=self._worker.stdin, flush=True)
            if not (line := self._worker.stdout.readline()):
                raise SystemExit("the vendor's toolchain did not start: is --python the interpreter that has it?")
            reply = json.loads(line)
            if reply["error"]:
                return f"refused: {reply['error']}"
            if reply["on_cpu"]:
                return f"on the CPU: {', '.join(reply['on_cpu'])}"
            if not feeds:
                return ""
            expected = cpu_session(model, threads=1).run(feeds).values()
            return next(filter(None, map(_mismatch, np.load(outputs).values(), expected)), "")


def _mismatch(got: np.ndarray, expected: np.ndarray) -> str:
    if got.size != expected.size:
        return f"miscomputed: the shape is {got.shape}, not {expected.shape}"
    a, b = got.reshape(-1).astype(np.float64), expected.reshape(-1).astype(np.float64)
    largest = np.abs(b[np.isfinite(b)]).max(initial=0)
    limit = HALF_PRECISION_TOLERANCE * largest if expected.dtype.kind == "f" else 0
    wrong = ~np.isclose(a, b, rtol=0, atol=limit, equal_nan=True)
    return (
        f"miscomputed: {wrong.sum()} of {b.size} values, such as {a[wrong][0]:g} for {b[wrong][0]:g}"
        if wrong.any()
        else ""
    )
