"""A model's files as read-only bytes, whether they lie in a folder or an archive."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from npubridge.errors import ModelError


class File(NamedTuple):
    path: Path  # for messages: inside an archive, it is not on disk
    data: memoryview

    def damaged(self, cause: str) -> ModelError:
        return ModelError(f"{self.path} is damaged: {cause}. Download or export the model again.")


class Storage(Protocol):
    """Where paths lead: the disk, or the inside of an archive."""

    def entries(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """The files and the folders in `folder`, sorted."""

    def size(self, path: Path) -> int | None:
        """None unless `path` is a regular file."""

    def head(self, path: Path, size: int) -> bytes: ...

    def open(self, path: Path, *, mapped: bool = True) -> File: ...


class Disk:
    def entries(self, folder: Path) -> tuple[list[Path], list[Path]]:
        with readable(folder), os.scandir(folder) as scan:
            found = sorted(scan, key=lambda entry: entry.name)
            return [folder / e.name for e in found if e.is_file()], [folder / e.name for e in found if e.is_dir()]

    def size(self, path: Path) -> int | None:
        try:
            return path.stat().st_size if path.is_file() else None
        except OSError:  # such as a variable's name that is too long for a file
            return None

    def head(self, path: Path, size: int) -> bytes:
        with readable(path), path.open("rb", buffering=0) as stream:
            return stream.read(size)

    def open(self, path: Path, *, mapped: bool = True) -> File:
        with readable(path), path.open("rb") as stream:
            return File(path, map_descriptor(stream.fileno()) if mapped else memoryview(stream.read()))


def map_descriptor(descriptor: int) -> memoryview:
    """A whole file's bytes. The map holds a descriptor of its own for as long as any view of it lives."""
    if os.fstat(descriptor).st_size == 0:
        return memoryview(b"")
    return memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror or error}.") from error
