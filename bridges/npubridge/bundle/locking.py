"""File locks that the system drops when their process dies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path


class Lock(Enum):
    HELD = auto()
    BUSY = auto()  # someone else holds it
    UNSUPPORTED = auto()  # some network file systems have no locks


@contextmanager
def try_lock(file: Path) -> Iterator[Lock]:
    """Lock `file`, creating it if need be, without waiting."""
    with file.open("ab") as stream:
        try:
            _lock(stream.fileno())
            state = Lock.HELD
        except (BlockingIOError, PermissionError):
            state = Lock.BUSY
        except OSError:
            state = Lock.UNSUPPORTED
        yield state


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
