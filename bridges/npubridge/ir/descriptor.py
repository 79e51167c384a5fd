"""What an NPU is told about a tensor, and packing a tensor for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import StrEnum

import numpy as np
from msgspec import Struct

from npubridge.errors import ShapeError
from npubridge.ir import shapes
from npubridge.ir.dtypes import Array, DType
from npubridge.ir.shapes import Dim, Shape


class Format(StrEnum):
    NCHW = "NCHW"
    ND = "ND"  # row-major, of any other rank


class Quantisation(Struct, frozen=True):
    """real = (integer - zero point) * scale; with an `axis`, one pair for each slice along it."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    dtype: DType = DType.INT8
    axis: int | None = None

    @staticmethod
    def symmetric(scales: Array, axis: int | None, dtype: DType) -> Quantisation:
        """With zero points of 0. Scales that are all equal become one."""
        sizes = tuple(scales.astype(np.float32).reshape(-1).tolist())
        if len(set(sizes)) == 1:
            sizes, axis = sizes[:1], None
        return Quantisation(sizes, (0,) * len(sizes), dtype, axis)

    @property
    def limits(self) -> tuple[int, int]:
        info = np.iinfo(self.dtype.numpy)
        return int(info.min), int(info.max)

    def arrays(self, rank: int) -> tuple[Array, Array]:
        """The scales and the zero points, shaped to broadcast over a tensor of this rank."""
        shape = () if self.axis is None else (-1, *[1] * (rank - 1 - self.axis))
        return np.array(self.scales, np.float32).reshape(shape), np.array(self.zero_points, np.int64).reshape(shape)


class Descriptor(Struct, frozen=True):
    """On a float tensor, `quantisation` is what an integer NPU should use for it."""

    shape: Shape
    dtype: DType
    quantisation: Quantisation | None = None

    @property
    def format(self) -> Format:
        return Format.NCHW if len(self.shape) == 4 else Format.ND

    @property
    def nbytes(self) -> int:
        """The size in bytes, with a dynamic dimension counted as 1."""
        return shapes.known_product(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype}{shapes.show(self.shape)}"


def fits_nchw(shape: Sequence[Dim]) -> bool:
    return len(shapes.without_ones(shape)) <= 4


def nchw_shape(shape: Sequence[Dim]) -> Shape:
    """`shape` in four dimensions: padded with leading 1s, or without its first 1s."""
    if not fits_nchw(shape):
        raise ShapeError(f"{shapes.show(shape)} has too many dimensions for an NCHW descriptor")
    dims = list(shape)
    while len(dims) > 4:
        dims.remove(1)
    return (1,) * (4 - len(dims)) + tuple(dims)


def pack(tensor: Array, shape: Sequence[int] | None = None, *, nchw: bool = False) -> tuple[Descriptor, bytes]:
    """The descriptor and little-endian bytes of `tensor`, under a new `shape` and padded to NCHW if asked."""
    sizes = tensor.shape if shape is None else tuple(map(int, shape))
    if math.prod(sizes) != tensor.size or min(sizes, default=0) < 0:
        raise ShapeError(f"a tensor of {tensor.size} elements cannot be packed as {shapes.show(sizes)}")
    descriptor = Descriptor(nchw_shape(sizes) if nchw else sizes, DType.from_numpy(tensor.dtype))
    return descriptor, raw_bytes(tensor).tobytes()


def raw_bytes(tensor: Array) -> memoryview:
    """The row-major, little-endian bytes of `tensor`, without a copy where it is stored that way."""
    if tensor.dtype.hasobject:
        raise ShapeError("a tensor of strings has no fixed-size bytes")
    return np.ascontiguousarray(tensor, tensor.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data
