"""Measure `convert` and `compile` on synthetic models with very many ops or very large weights. Linux only.

    python scripts/scale.py --ops 10000 100000 --gibibytes 3

The models are written under TMPDIR and deleted. Large weights need twice their size on disk, and running the result
three times their size in memory.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import npubridge
from benchmark_process import NPU_BRIDGE, Command, Cost, Tool, launch
from npubridge import frontend
from npubridge.runtime.ort import ort
from scale_models import GRAPHS, WEIGHTS, Reference

COMMANDS = ("convert", "compile")
TOLERANCE = 1e-3  # of the largest value


def measure(command: str, model: Path, output: Path, target: str) -> Cost:
    flags: Command = ["--target", target] if command == "compile" else []
    cost = launch(Tool([NPU_BRIDGE, command, model, *flags, "-o", output], output))
    return cost or sys.exit(f"`npu-bridge {command}` failed on {model.name}")


def growth_rows(build: Callable[[Path, int], None], sizes: Sequence[int], args: argparse.Namespace) -> Iterator[str]:
    """The sizes take turns, and each figure is the least of its rounds."""
    with tempfile.TemporaryDirectory() as scratch:
        models = [Path(scratch, f"{build.__name__}_{size}") for size in sizes]
        for model, size in zip(models, sizes, strict=True):
            build(model, size)
        for command in COMMANDS:
            output = Path(scratch, command)
            rounds = [[measure(command, model, output, args.target) for model in models] for _ in range(args.rounds)]
            small, large = np.min(rounds, axis=0)
            forms = "{:.2f} s", "{:.2f} s", "{:.0f} MiB"
            cells = [
                f"{form.format(a)} to {form.format(b)} ({b / a:.1f}x)"
                for form, a, b in zip(forms, small, large, strict=False)
            ]
            yield f"| {build.__name__} | {command} | {' | '.join(cells)} |"


def weight_rows(build: Callable[[Path, int], Reference], size: int, target: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, build.__name__)
        reference = build(model, size)
        x = np.random.default_rng(0).standard_normal(frontend.load(model).program.inputs[0].shape, np.float32)
        expected = reference(x)
        for command in COMMANDS:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                output = Path(folder, "output")
                cost = measure(command, model, output, target)
                if command == "convert":
                    (y,) = ort.InferenceSession(output, providers=["CPUExecutionProvider"]).run(None, {"x": x})
                else:
                    (y,) = npubridge.Predictor(output).run({"x": x}).values()
            error = np.abs(y - expected).max() / np.abs(expected).max()
            name = build.__name__.replace("_", " ")
            yield f"| {name} | {command} | {cost.seconds:.1f} s | {cost.heap_mebibytes:.0f} MiB | {error:.0e} |"
            if not error <= TOLERANCE:
                sys.exit("that result is wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--ops", type=int, nargs=2, metavar=("FEW", "MANY"), help="compare graphs of these sizes")
    add("--gibibytes", type=float, help="convert and run models with this much of weights")
    add("--target", default="kirin", help="for `compile` (default: %(default)s)")
    add("--rounds", type=int, default=1, help="with --ops (default: %(default)s)")
    args = parser.parse_args()
    if not (args.ops or args.gibibytes):
        parser.error("give --ops, --gibibytes or both")
    if args.ops:
        print("| Graph | Command | Time | CPU time | Peak memory |\n| --- | --- | --- | --- | --- |")
        for row in (row for graph in GRAPHS for row in growth_rows(graph, args.ops, args)):
            print(row, flush=True)
        print()
    if args.gibibytes:
        print("| Weights | Command | Time | Peak heap | Error |\n| --- | --- | --- | --- | --- |")
        for row in (row for each in WEIGHTS for row in weight_rows(each, int(args.gibibytes * 2**30), args.target)):
            print(row, flush=True)


if __name__ == "__main__":
    main()
