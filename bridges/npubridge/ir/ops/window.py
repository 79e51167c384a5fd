"""The sliding window that convolutions and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from npubridge.errors import ShapeError
from npubridge.ir import shapes
from npubridge.ir.shapes import Dim, Shape


class Window(Struct, frozen=True):
    """Each field has an entry for every spatial axis."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[int, ...]  # padding
    after: tuple[int, ...]

    @staticmethod
    def plain(rank: int = 2) -> Window:
        return Window.strided((1,) * rank)

    @staticmethod
    def strided(strides: Sequence[int]) -> Window:
        """Without dilation or padding."""
        rank = len(strides)
        return Window(tuple(strides), (1,) * rank, (0,) * rank, (0,) * rank)

    def __post_init__(self) -> None:
        rank = len(self.strides)
        if not rank == len(self.dilations) == len(self.before) == len(self.after) or not rank:
            raise ShapeError("strides, dilations and paddings must cover the same axes")
        if min(self.strides + self.dilations) < 1 or min(self.before + self.after) < 0:
            raise ShapeError("strides and dilations must be positive, and paddings not negative")

    @property
    def rank(self) -> int:
        return len(self.strides)

    @property
    def is_padded(self) -> bool:
        return any(self.before + self.after)

    def unpadded(self) -> Window:
        return Window(self.strides, self.dilations, (0,) * self.rank, (0,) * self.rank)

    def reach(self, kernel: Sequence[int]) -> list[int]:
        """How far the dilated kernel spans."""
        return [dilation * (size - 1) + 1 for size, dilation in zip(kernel, self.dilations, strict=True)]

    def slide(self, sizes: Sequence[Dim], kernel: Sequence[int], *, ceil: bool = False) -> Shape:
        """How many places the kernel takes along each axis. With `ceil`, a last, partial place counts."""
        counts: list[Dim] = []
        for axis, (size, reach) in enumerate(zip(sizes, self.reach(kernel), strict=True)):
            stride, spare = self.strides[axis], self.before[axis] + self.after[axis] - reach
            if isinstance(size, str):
                counts.append(size if (stride, spare) == (1, -1) else shapes.unknown())
            elif (count := (size + spare + (stride - 1) * ceil) // stride + 1) > 0:
                counts.append(count)
            else:
                raise ShapeError(f"a window of {list(kernel)} does not fit into {shapes.show(sizes)}")
        return tuple(counts)

    def onnx_attributes(self, kernel: Sequence[int]) -> dict[str, Any]:
        return {"kernel_shape": kernel, "strides": self.strides, "pads": self.before + self.after}
