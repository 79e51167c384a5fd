"""Measure this project and its peers side by side, on any Paddle models. Linux only.

    python scripts/benchmark.py models/text_line@1,3,48,320 models/detector@models/detector/inputs.npz \\
        --peer paddle2onnx-1 --peer paddle2onnx-2 --peer ovc

After `@` come the shape of a model's one input, or an .npz of its inputs; without them, each dynamic size is 1.
The contenders take turns, after one round that warms the caches and writes bytecode. Figures are medians.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

import npubridge
from benchmark_peers import PEERS, prepare
from benchmark_process import NPU_BRIDGE, Command, Cost, Tool, launch
from npubridge import frontend
from npubridge.errors import BridgeError
from npubridge.ir import Array
from npubridge.runtime.ort import ort

MEASURES = ("convert", "run", "bundle")
MIN_RUNS = 7
Feeds = dict[str, Array]
Row = list[str]


def conversion_rows(tools: Mapping[str, Tool], rounds: int) -> Iterator[Row]:
    costs: dict[str, list[Cost | None]] = {name: [] for name in tools}
    for _ in range(rounds):
        for name, tool in tools.items():
            costs[name].append(launch(tool))
    medians = {
        name: Cost(*map(statistics.median, zip(*filter(None, each), strict=True)))
        for name, each in costs.items()
        if all(each)
    }
    for name, cost in medians.items():
        ours = medians["convert"]
        figures = f"{cost.seconds:.3f} s", f"{cost.cpu_seconds:.3f} s", f"{cost.mebibytes:.0f} MiB"
        yield [name, *(f"{figure} ({a / b:.2f}x)" for figure, a, b in zip(figures, cost, ours, strict=False))]


def run_rows(calls: Mapping[str, Callable[[], object]], seconds: float) -> Iterator[Row]:
    """Each call's time, and the median of its ratio to the first call in the same round."""
    wall: dict[str, list[float]] = {name: [] for name in calls}
    cpu: dict[str, list[float]] = {name: [] for name in calls}
    order, rounds, end = list(calls), 0, time.monotonic() + seconds
    while rounds < MIN_RUNS or time.monotonic() < end:
        for name in order:
            calls[name]()  # the previous contender has emptied the processor's caches
            start, cpu_start = time.perf_counter(), time.process_time()
            calls[name]()
            wall[name].append(time.perf_counter() - start)
            cpu[name].append(time.process_time() - cpu_start)
        order.reverse()
        rounds += 1
    first = next(iter(calls))
    for name in calls:
        cells = [(np.median(each[name]), np.median(np.divide(each[name], each[first]))) for each in (wall, cpu)]
        yield [name, *(f"{1000 * typical:.3f} ms ({ratio:.3f}x)" for typical, ratio in cells), ""]


def stock_run(file: Path, feeds: Feeds) -> Callable[[], object] | None:
    """A call that runs `file` on one thread with ONNX Runtime's defaults; None if it does not run."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = ort.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        call = partial(session.run, None, {x.name: feeds[x.name] for x in session.get_inputs()})
        call()
    except Exception as error:  # ONNX Runtime's errors have no other base
        print(f"{file.name} does not run: {error}", file=sys.stderr)
        return None
    return call


def make_feeds(model: frontend.Model, spec: str) -> Feeds:
    if spec.endswith(".npz"):
        return dict(np.load(spec))
    feeds, rng = {}, np.random.default_rng(0)
    for declared in model.program.inputs:
        shape = [int(size) for size in spec.split(",")] if spec else [abs(size) for size in declared.shape or ()]
        feeds[declared.name] = np.asarray(rng.random(shape), declared.dtype.numpy if declared.dtype else np.float32)
    return feeds


def benchmark(path: Path, spec: str, peers: Mapping[str, Path], args: argparse.Namespace, out: Path) -> Iterator[Row]:
    model = frontend.load(path)
    feeds, files = make_feeds(model, spec), [file.absolute() for file in model.files]
    tools = {"convert": Tool([NPU_BRIDGE, "convert", path, "-o", out / "convert.onnx"], out / "convert.onnx")}
    if {"convert", "bundle"} & {*args.measure}:
        flags = [f"--shape={name}={','.join(map(str, array.shape))}" for name, array in feeds.items() if array.ndim]
        command: Command = [NPU_BRIDGE, "compile", path, "--target", args.target, *flags, "-o", out / "bundle"]
        tools["compile"] = Tool(command, out / "bundle")
    for name, program in peers.items():
        if files[0].suffix in PEERS[name].suffixes:
            output = out / f"{name}{PEERS[name].writes}"
            tools[name] = Tool([program, *PEERS[name].arguments(files, output)], output)
    for name, tool in list(tools.items()):
        if launch(tool) is None:
            yield [name, "fails", "", ""]
            del tools[name]
    if "convert" not in tools:
        return
    if "convert" in args.measure:
        yield from conversion_rows(tools, args.rounds)
    if "run" in args.measure:
        written = {name: tool.output for name, tool in tools.items() if tool.output.suffix == ".onnx"}
        calls = {f"run {name}'s file": call for name, file in written.items() if (call := stock_run(file, feeds))}
        yield from run_rows(calls, args.seconds) if "run convert's file" in calls else ()
    if "bundle" in args.measure and "compile" in tools:
        npubridge.convert(path, out / "static.onnx", {name: array.shape for name, array in feeds.items()})
        predictor = npubridge.Predictor(out / "bundle", backend_config={"threads": 1})
        if single := stock_run(out / "static.onnx", feeds):
            label = f"run the bundle of {len(predictor.partitions)}"
            yield from run_rows({"run one static file": single, label: partial(predictor.run, feeds)}, args.seconds)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL[@SHAPE|@INPUTS.npz]")
    add("--peer", action="append", default=[], metavar="NAME[=VENV]", help=f"one of {', '.join(PEERS)}; repeatable")
    add("--envs", type=Path, default=Path("build/peers"), help="where peers without a VENV are installed")
    add("--measure", nargs="+", choices=MEASURES, default=MEASURES)
    add("--target", default="kirin", help="for `compile` and the bundle (default: %(default)s)")
    add("--rounds", type=int, default=7, help="of conversion (default: %(default)s)")
    add("--seconds", type=float, default=5, help="to spend on each comparison of run times (default: %(default)s)")
    args = parser.parse_args()
    if unknown := [peer for peer in args.peer if peer.partition("=")[0] not in PEERS]:
        parser.error(f"unknown peer {unknown[0]!r}: choose from {', '.join(PEERS)}")
    return args


def main() -> None:
    args = parse_arguments()
    folders = {name: folder for name, _, folder in (peer.partition("=") for peer in args.peer)}
    peers = {name: prepare(name, Path(folder or args.envs / name).absolute()) for name, folder in folders.items()}
    print("| Model | What | Time | CPU time | Peak memory |\n| --- | --- | --- | --- | --- |")
    for argument in args.models:
        path, spec = (argument, "") if Path(argument).exists() or "@" not in argument else argument.rsplit("@", 1)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                for row in benchmark(Path(path).absolute(), spec, peers, args, Path(scratch)):
                    print(f"| {path} | {' | '.join(row)} |", flush=True)
            except BridgeError as error:
                print(error, file=sys.stderr)


if __name__ == "__main__":
    main()
