"""How far two tensors are apart, and how far each precision may take them."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from npubridge.errors import UsageError
from npubridge.ir import Array, DType, Graph
from npubridge.ir.ops.quantisation import Quantize

Norm = Literal["max", "L2"]
SMALLEST_SCALE = 1e-2  # a tensor of nearly nothing, such as an empty score map, is judged as if it reached this
FP16_LOWEST = -65504.0


class Limit(Struct, frozen=True):
    """The largest relative error: of the largest difference to the largest value, or of their L2 norms."""

    error: float
    norm: Norm

    def __str__(self) -> str:
        return f"{self.error:g} {self.norm}"


class Tolerance(Struct, frozen=True):
    arithmetic: str
    layer: Limit  # for one layer, given the reference's inputs
    whole: Limit  # for all layers in a row
    rounding: float  # relative; a difference that such a change of the inputs brings about is no fault


FP32 = Tolerance("fp32", Limit(1e-4, "max"), Limit(1e-3, "max"), 1e-5)
FP16 = Tolerance("fp16", Limit(2e-2, "max"), Limit(0.1, "L2"), 2e-3)
INT8_KERNELS = Tolerance("int8", Limit(5e-2, "L2"), Limit(0.3, "L2"), 5e-3)  # both sides are quantised alike
INT8 = Tolerance("int8", Limit(0.3, "L2"), Limit(0.3, "L2"), 1e-2)  # against float


def float_tolerance(graph: Graph) -> Tolerance:
    has_halves = any(y.dtype is DType.FLOAT16 for node in graph.all_nodes() for y in node.outputs)
    return FP16 if has_halves else FP32


def kernel_tolerance(graph: Graph) -> Tolerance:
    """For `graph` against itself, run by other kernels."""
    return INT8_KERNELS if has_quantised_activations(graph) else float_tolerance(graph)


def has_quantised_activations(graph: Graph) -> bool:
    return any(isinstance(node.op, Quantize) for node in graph.all_nodes())


class UserLimits(Struct, frozen=True):
    layer: float | None
    whole: float | None

    def __post_init__(self) -> None:
        if any(limit is not None and not 0 <= limit < math.inf for limit in (self.layer, self.whole)):
            raise UsageError("a tolerance is a relative error of 0 or more, such as 0.01")

    def apply(self, tolerance: Tolerance) -> Tolerance:
        layer, whole = (
            limit if given is None else Limit(given, limit.norm)
            for limit, given in ((tolerance.layer, self.layer), (tolerance.whole, self.whole))
        )
        return replace(tolerance, layer=layer, whole=whole)


def loosest(*tolerances: Tolerance) -> Tolerance:
    return max(tolerances, key=lambda tolerance: tolerance.rounding)


class Gap(Struct, frozen=True):
    """`error` is infinite where no number can say it: for other shapes, dtypes, integers or NaNs."""

    error: float
    description: str


def measure(got: Array, expected: Array, norm: Norm, slack: Array | float = 0.0, *, by_column: bool = False) -> Gap:
    """How far `got` is from `expected`, beyond each element's `slack`. `by_column` is for rows of unlike quantities."""
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return Gap(math.inf, f"{got.dtype}{list(got.shape)} in place of {expected.dtype}{list(expected.shape)}")
    if np.array_equal(got, expected):
        return Gap(0.0, "equal")
    judged = np.isfinite(slack)
    if expected.dtype.kind in "biu":
        count = np.count_nonzero((got != expected) & judged)
        return Gap(math.inf if count else 0.0, f"{count:,} of {expected.size:,} values differ")
    got, expected = _widened(got), _widened(expected)
    if not (finite := np.isfinite(got) & np.isfinite(expected)).all():
        alike = (got == expected) | (np.isnan(got) & np.isnan(expected))
        if count := np.count_nonzero(~finite & ~alike & judged):
            return Gap(math.inf, f"{count:,} of {expected.size:,} values are NaN or infinite on one side only")
        got, expected = np.where(finite, got, 0), np.where(finite, expected, 0)
    difference, axis = np.maximum(np.abs(got - expected) - slack, 0), 0 if by_column else None
    error = float(np.max(_size(difference, norm, axis) / np.maximum(_size(expected, norm, axis), SMALLEST_SCALE)))
    return Gap(error, f"relative error {error:.2g}")


def spread(base: Array, nudged: Array) -> Array:
    """How far each element moved; infinitely far if it is an integer or not a number."""
    if base.dtype.kind in "biu":
        return np.where(base == nudged, 0.0, np.inf)
    with np.errstate(invalid="ignore"):
        moved = np.nan_to_num(np.abs(_widened(base) - _widened(nudged)), nan=np.inf, posinf=np.inf)
    return np.where((base == nudged) | (np.isnan(base) & np.isnan(nudged)), 0.0, moved)


def saturated(array: Array) -> Array:
    """Attention masks hold -1e9 to mean minus infinity, which is what fp16 makes of it."""
    return np.maximum(array, array.dtype.type(FP16_LOWEST)) if array.dtype.kind == "f" else array


def _widened(array: Array) -> Array:
    return array.astype(np.result_type(array.dtype, np.float32), copy=False)


def _size(array: Array, norm: Norm, axis: int | None) -> Any:
    if norm == "max":
        return np.abs(array).max(axis, initial=0)
    return np.sqrt(np.square(np.abs(array), dtype=np.float64).sum(axis))
