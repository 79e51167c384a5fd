"""Reductions over axes."""

from __future__ import annotations

from enum import StrEnum, auto
from typing import Any

import numpy as np

from npubridge.ir.descriptor import Descriptor
from npubridge.ir.dtypes import Array, DType
from npubridge.ir.graph import Value
from npubridge.ir.operator import OnnxWriter, Operand, Operator


class ReduceMode(StrEnum):
    SUM = auto()
    MEAN = auto()
    MAX = auto()
    MIN = auto()
    PROD = auto()


_GLOBAL_POOLS = {ReduceMode.MEAN: "GlobalAveragePool", ReduceMode.MAX: "GlobalMaxPool"}


class Reduce(Operator, frozen=True):
    """Over sorted, distinct `axes`, of which there is at least one. The dtype stays."""

    mode: ReduceMode
    axes: tuple[int, ...]
    keep: bool = False

    def infer(self, x: Value) -> Descriptor:
        if self.keep:
            return Descriptor(tuple(1 if axis in self.axes else dim for axis, dim in enumerate(x.shape)), x.dtype)
        return Descriptor(tuple(dim for axis, dim in enumerate(x.shape) if axis not in self.axes), x.dtype)

    def evaluate(self, x: Array) -> Any:
        return getattr(np, self.mode)(x, self.axes, keepdims=self.keep)

    def is_global_pool(self, x: Value) -> bool:
        return self.mode in _GLOBAL_POOLS and self.keep and x.rank == 4 and self.axes == (2, 3)

    def to_onnx(self, w: OnnxWriter, x: Value) -> Operand:
        if self.is_global_pool(x) and x.dtype in (DType.FLOAT32, DType.FLOAT16):
            return w.add(_GLOBAL_POOLS[self.mode], x)
        since = 13 if self.mode is ReduceMode.SUM else 18
        return w.add_with_axes(f"Reduce{self.mode.capitalize()}", x, self.axes, since, keepdims=int(self.keep))
