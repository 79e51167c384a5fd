"""Tensors kept on disk: all the intermediates of a real model do not fit in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np

from npubridge.ir import Array

Tensors = Mapping[str, Array]
BATCH_BYTES = 256 << 20  # of tensors that one run returns
BATCH_TENSORS = 1000


class Store(Tensors):
    """Arrays by name, in a temporary folder. Use it in a `with` block."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="npu-bridge-")
        self.folder = Path(self._folder.name)
        self._files: dict[str, Path] = {}

    def file(self, name: str) -> Path:
        """Where the array belongs, for another process to write or read it."""
        return self._files.setdefault(name, self.folder / f"{len(self._files)}.npy")

    def update(self, arrays: Tensors) -> None:
        for name, array in arrays.items():
            np.save(self.file(name), array, allow_pickle=False)

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(name)
        array: Array = np.load(self._files[name])
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._files and self._files[str(name)].exists()

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._files if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()


def batches(sizes: Iterable[tuple[str, int]]) -> list[list[str]]:
    """The names in order, in groups that fit in memory together."""
    groups: list[list[str]] = []
    room = 0
    for name, nbytes in sizes:
        if not groups or nbytes > room or len(groups[-1]) == BATCH_TENSORS:
            groups.append([])
            room = BATCH_BYTES
        groups[-1].append(name)
        room -= nbytes
    return groups
