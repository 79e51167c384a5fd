"""Running a graph on samples, and telling how far two graphs' results are apart."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from npubridge import emit
from npubridge.bundle import TensorSpec
from npubridge.bundle.manifest import StrPath
from npubridge.errors import UsageError
from npubridge.ir import Array, Graph, Node, Value, shapes
from npubridge.ir.ops.convolution import Convolution, Deconvolution
from npubridge.ir.ops.linear import FullyConnection, MatMul
from npubridge.progress import track

Sample = dict[str, Array]
PRODUCTS = (Convolution, Deconvolution, FullyConnection, MatMul)


def read_samples(folder: StrPath, graph: Graph) -> list[Sample]:
    """One sample from each .npz or .npy file, checked against the graph's inputs."""
    from npubridge.runtime import read_inputs

    advice = "Save each sample in it as one .npz file of inputs by name, or as one .npy file."
    try:
        files = sorted(file for file in Path(folder).iterdir() if file.suffix.lower() in (".npz", ".npy"))
    except OSError as error:
        raise UsageError(f"cannot read the calibration folder {folder}: {error.strerror}. {advice}") from error
    if not files:
        raise UsageError(f"the calibration folder {folder} has no samples. {advice}")
    specs = [TensorSpec.of(x.name or "", x.dtype, x.shape) for x in graph.inputs]
    samples = [read_inputs(file, specs) for file in track(files, "reading samples")]
    for file, sample in zip(files, samples, strict=True):
        if any(array.dtype.kind == "f" and np.isnan(array).any() for array in sample.values()):
            raise UsageError(f"the calibration sample {file} holds NaN. Repair it, or take it out of the folder.")
    return samples


def random_samples(graph: Graph) -> list[Sample]:
    """One sample of seeded noise, or none where the inputs cannot be made up."""
    if not all(x.is_static and x.dtype.is_float for x in graph.inputs):
        return []
    rng = np.random.default_rng(0)
    return [{x.name or "": rng.random(shapes.static(x.shape)).astype(x.dtype.numpy) for x in graph.inputs}]


def run(graph: Graph, values: Iterable[Value], samples: Iterable[Sample]) -> Iterator[list[Array]]:
    """These values of `graph` for each sample, with every node computed as it is written."""
    from npubridge.runtime import cpu_session

    probed = Graph(graph.inputs, graph.nodes, {f"probe/{index}": value for index, value in enumerate(values)})
    probed.remove_dead_nodes()
    with tempfile.TemporaryDirectory(prefix="npu-bridge-") as folder:
        emit.save(probed, file := Path(folder, "calibration.onnx"), emit.OPSETS[-1])
        session = cpu_session(file, optimise=False)
        for sample in samples:
            yield list(session.run(sample).values())


def tail(graph: Graph) -> set[Node]:
    """The nodes after the last convolutions and matrix products: a model's decoding of its results."""
    feeding: set[Node | None] = set()
    for node in reversed(graph.nodes):
        if node in feeding or isinstance(node.op, PRODUCTS):
            feeding.update([node, *(x.producer for x in node.inputs)])
    return set(graph.nodes) - feeding


def comparable(graph: Graph) -> dict[str, Value]:
    """The float outputs; where the model ends by choosing, as in NMS, the tensors that it chooses from instead."""
    decoding, chosen = tail(graph), set[Value]()
    found: dict[Value, str] = {}
    for node in graph.nodes:
        computed = [x for x in node.inputs if x.dtype.is_float and not x.is_const]
        chooses = node.op.bodies or (
            computed and not all(y.dtype.is_float or y.partial is not None for y in node.outputs)
        )
        if node in decoding and (chooses or not chosen.isdisjoint(node.inputs)):
            chosen.update(node.outputs)
            found.update((x, x.name or f"an operand of {node.label}") for x in computed if x not in chosen)
    found.update((y, name) for name, y in graph.outputs.items() if y.dtype.is_float and y not in chosen)
    return {name: value for value, name in found.items() if not value.is_const}


def errors(expected: Sequence[Sequence[Array]], got: Iterable[Sequence[Array]]) -> list[float]:
    """For each tensor, the L2 norm of the difference over that of the expected values, across all samples."""
    sums = np.zeros((len(expected[0]), 2))
    for wanted, found in zip(expected, got, strict=True):
        for index, (a, b) in enumerate(zip(wanted, found, strict=True)):
            finite = np.isfinite(a)
            real = a[finite].astype(np.float64)
            sums[index] += np.square(b[finite] - real).sum() if a.shape == b.shape else np.inf, np.square(real).sum()
    return [float(np.sqrt(off / max(size, 1e-30))) if np.isfinite(off) else np.inf for off, size in sums]


def compare(graph: Graph, lowered: Graph, copies: dict[Value, Value], samples: Sequence[Sample]) -> dict[str, float]:
    """The `errors` of a copy of `graph` in lower precision, by the names of the tensors."""
    probes = comparable(graph)
    if not (probes and samples):
        return {}
    got = run(lowered, (copies.get(y, y) for y in probes.values()), track(samples, "measuring the error"))
    return dict(zip(probes, errors(list(run(graph, probes.values(), samples)), got), strict=True))
