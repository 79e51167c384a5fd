"""Keeps Python's cycle collector from rescanning a large graph again and again while it grows."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Also a decorator. Reference counting still frees whatever is not in a cycle."""
    if was_enabled := gc.isenabled():  # else another thread may be about to enable it, and that must last
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def stop_collector() -> None:
    """For a process that runs one command. Scans during its imports and at its exit would take a fifth of its time."""
    gc.disable()
    atexit.register(gc.freeze)
