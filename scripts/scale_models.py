"""Synthetic Paddle models of any size for `scale.py`: very many ops, or very large weights."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from npubridge.frontend.fluid import AttrType
from npubridge.frontend.protobuf_schema import MESSAGES, TensorDesc
from npubridge.ir import Array, DType
from npubridge.protobuf import message_classes

ProgramDesc = message_classes(MESSAGES, "proto2")["Program"]  # as Paddle does, write zeros too
FLOAT32 = DType.FLOAT32.to("paddle")
DENSE = 7
FEATURES = (1, 8, 32, 32)
EPSILON = 1e-5
_ATTRIBUTES = {
    bool: ("b", AttrType.BOOLEAN),
    int: ("i", AttrType.INT),
    float: ("f", AttrType.FLOAT),
    list: ("ints", AttrType.INTS),
}
Reference = Callable[[Array], Array]  # what the model computes, in numpy


class Writer:
    """Builds a `.pdmodel` with the input `x`. Each weight goes straight to the `.pdiparams`."""

    def __init__(self, folder: Path, shape: Sequence[int]) -> None:
        folder.mkdir(parents=True)
        self.folder, self.shape = folder, shape
        self._program = ProgramDesc()
        self._block = self._program.blocks.add(index=0, parent=-1)
        self._weights_file = folder / "inference.pdiparams"
        self._weights = self._weights_file.open("wb")
        self._places: dict[str, tuple[int, tuple[int, ...]]] = {}
        self._rng = np.random.default_rng(0)
        self._add("feed", {"X": ["feed"]}, "Out", self._declare("x", shape), {"col": 0})

    def weight(self, *shape: int, low: float = -1, high: float = 1) -> str:
        name = self._declare(f"w{len(self._places):07}", shape, persistable=True)  # the file is in order of name
        desc = TensorDesc(dtype=FLOAT32, dims=shape).SerializeToString()
        self._weights.write(struct.pack("<IQIi", 0, 0, 0, len(desc)) + desc)
        self._places[name] = self._weights.tell(), shape
        for left in range(math.prod(shape), 0, -(1 << 18)):
            self._weights.write((self._rng.random(min(left, 1 << 18), np.float32) * (high - low) + low).data)
        return name

    def op(self, op_type: str, inputs: dict[str, str | list[str]], result: str = "Out", **attributes: Any) -> str:
        listed = {key: [names] if isinstance(names, str) else names for key, names in inputs.items()}
        return self._add(op_type, listed, result, self._declare(f"t{len(self._block.ops)}"), attributes)

    def finish(self, output: str) -> None:
        self._add("fetch", {"X": [output]}, "Out", "fetch", {"col": 0})
        self._weights.close()
        (self.folder / "inference.pdmodel").write_bytes(self._program.SerializeToString())

    def array(self, name: str) -> Array:
        offset, shape = self._places[name]
        return np.memmap(self._weights_file, np.float32, "r", offset, shape)

    def _declare(self, name: str, shape: Sequence[int] | None = None, *, persistable: bool = False) -> str:
        dense = None if shape is None else {"tensor": {"dtype": FLOAT32, "dims": shape}}
        self._block.vars.add(name=name, persistable=persistable, type={"kind": DENSE, "dense": dense})
        return name

    def _add(self, op_type: str, inputs: dict[str, list[str]], result: str, name: str, attrs: dict[str, Any]) -> str:
        op = self._block.ops.add(type=op_type, outputs=[{"name": result, "variables": [name]}])
        for key, names in inputs.items():
            op.inputs.add(name=key, variables=names)
        for key, value in attrs.items():
            field, code = _ATTRIBUTES[type(value)]
            op.attrs.add(name=key, type=code, **{field: value})
        return name


def _convolution_and_norm(w: Writer, x: str, channels: int) -> tuple[str, list[str]]:
    """The result, and the five weights."""
    kernel = w.weight(channels, channels, 1, 1, low=-(channels**-0.5), high=channels**-0.5)
    y = w.op("conv2d", {"Input": x, "Filter": kernel}, "Output", strides=[1, 1], paddings=[0, 0], dilations=[1, 1])
    norm = {key: w.weight(channels, low=0.5) for key in ("Scale", "Bias", "Mean", "Variance")}
    return w.op("batch_norm", {"X": y, **norm}, "Y", epsilon=EPSILON), [kernel, *norm.values()]


def _block(w: Writer, x: str) -> str:
    """Four ops."""
    y, _ = _convolution_and_norm(w, x, FEATURES[1])
    return w.op("tanh", {"X": w.op("elementwise_add", {"X": y, "Y": x}, axis=-1)})


def chain(folder: Path, ops: int) -> None:
    """Residual blocks in a row. Every hundredth ends in a running sum, which splits the bundle."""
    w, y = Writer(folder, FEATURES), "x"
    for index in range(1, ops // 4 + 1):
        y = _block(w, y) if index % 100 else w.op("cumsum", {"X": _block(w, y)}, axis=1)
    w.finish(y)


def wide(folder: Path, ops: int) -> None:
    """Residual blocks that all read the input, and their sum."""
    w = Writer(folder, FEATURES)
    w.finish(w.op("sum", {"X": [_block(w, "x") for _ in range(ops // 4)]}))


def many_tensors(folder: Path, size: int) -> Reference:
    """Dense layers with a factor to fold, 48 of them."""
    width = math.isqrt(size // 48 // 4)
    w, y = Writer(folder, (1, width)), "x"
    weights = [w.weight(width, width) for _ in range(48)]
    factor = math.sqrt(3 / width)
    for weight in weights:
        y = w.op("tanh", {"X": w.op("scale", {"X": w.op("matmul_v2", {"X": y, "Y": weight})}, scale=factor)})
    w.finish(y)

    def reference(x: Array) -> Array:
        for weight in weights:
            x = np.tanh(x @ w.array(weight) * factor)
        return x

    return reference


def one_tensor_and_batch_norm(folder: Path, size: int) -> Reference:
    channels = math.isqrt(size // 4)
    w = Writer(folder, (1, channels, 1, 1))
    y, weights = _convolution_and_norm(w, "x", channels)
    w.finish(y)

    def reference(x: Array) -> Array:
        kernel, scale, bias, mean, variance = map(w.array, weights)
        product = kernel.reshape(channels, channels) @ x.ravel()
        return np.reshape((product - mean) / np.sqrt(variance + EPSILON) * scale + bias, x.shape)

    return reference


def one_tensor_transposed(folder: Path, size: int) -> Reference:
    width = math.isqrt(size // 4)
    w = Writer(folder, (1, width))
    weight = w.weight(width, width)
    w.finish(w.op("scale", {"X": w.op("matmul_v2", {"X": "x", "Y": weight}, trans_y=True)}, scale=0.5))
    return lambda x: x @ w.array(weight).T * 0.5


GRAPHS = (chain, wide)
WEIGHTS = (many_tensors, one_tensor_and_batch_norm, one_tensor_transposed)
