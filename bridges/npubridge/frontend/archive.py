"""A tar archive, as Paddle's model zoos ship them, read in place: nothing is unpacked under its own name."""

from __future__ import annotations

import bz2
import gzip
import lzma
import tarfile
import tempfile
import zlib
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO

from npubridge.errors import ModelError
from npubridge.frontend.files import File, map_descriptor, readable
from npubridge.frontend.limits import MAX_ARCHIVE_DEPTH, MAX_ARCHIVE_MEMBERS, MAX_COMPRESSION_RATIO, UNPACKED_ALLOWANCE

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# `tarfile` believes the sizes in extended headers, and follows a chain of them by recursion.
_CORRUPT = (
    tarfile.TarError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    ValueError,
    OverflowError,
    MemoryError,
    RecursionError,
)


class Archive:
    """A `Storage` in which a member's path is the archive's, followed by the member's name."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._members: dict[Path, memoryview] = {}
        self._folders: dict[Path, set[Path]] = {}
        try:
            with readable(path), path.open("rb") as stream:
                head = stream.peek(8)
                decompress = next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)
                if decompress is None:
                    self._index(stream)
                else:
                    with decompress(stream) as source, tempfile.TemporaryFile() as plain:
                        self._copy(source, plain)
                        self._index(plain)
        except _CORRUPT as error:
            raise ModelError(f"{path} is cut short or is no tar archive ({error}). Download it again.") from error

    def entries(self, folder: Path) -> tuple[list[Path], list[Path]]:
        paths = sorted(self._folders.get(folder, ()))
        return [path for path in paths if path in self._members], [path for path in paths if path in self._folders]

    def size(self, path: Path) -> int | None:
        return len(self._members[path]) if path in self._members else None

    def head(self, path: Path, size: int) -> bytes:
        return bytes(self._members[path][:size])

    def open(self, path: Path, *, mapped: bool = True) -> File:
        return File(path, self._members[path])

    def _copy(self, source: BufferedIOBase, plain: IO[bytes]) -> None:
        limit = max(UNPACKED_ALLOWANCE, MAX_COMPRESSION_RATIO * self._path.stat().st_size)
        while chunk := source.read(2**20):
            if plain.tell() + len(chunk) > limit:
                raise ModelError(
                    f"{self._path} unpacks to more than {limit:,} bytes, the limit for an archive of its size. "
                    "If you trust it, unpack it yourself and name the folder."
                )
            plain.write(chunk)
        plain.seek(0)

    def _index(self, stream: IO[bytes]) -> None:
        data = map_descriptor(stream.fileno())
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for count, member in enumerate(archive):
                if count == MAX_ARCHIVE_MEMBERS:
                    raise ModelError(f"{self._path} has more than {count:,} members, the limit. Unpack it first.")
                name = PurePosixPath(member.name)
                if name.is_absolute() or ".." in name.parts:
                    raise ModelError(f"{self._path} has a member {member.name!r}, which would lie outside its folder.")
                if member.issparse():
                    raise ModelError(f"{self._path} stores {member.name!r} as a sparse file. Unpack it first.")
                if member.isfile() and name.parts:  # links are never followed
                    self._add(name, data[member.offset_data : member.offset_data + member.size])

    def _add(self, name: PurePosixPath, data: memoryview) -> None:
        if len(name.parts) > MAX_ARCHIVE_DEPTH:
            raise ModelError(f"{self._path} nests folders more than {MAX_ARCHIVE_DEPTH} deep, which is the limit.")
        path = self._path
        for part in name.parts:
            self._folders.setdefault(path, set()).add(path / part)
            path /= part
        self._members[path] = data
