"""Progress bars: shown on a terminal once work has taken a moment, never in a pipe."""

from __future__ import annotations

import sys
import time
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NoReturn, Self, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
QUIET_SECONDS = 1.0


def _is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


class Meter:
    """Counts work towards `total`, with a bar if it is slow and somebody is watching."""

    def __init__(self, label: str, total: int, unit: str = "it") -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done = 0
        self._show_at = time.monotonic() + QUIET_SECONDS if _is_watched() else None
        self._bar: tqdm[NoReturn] | None = None

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif self._show_at is not None and time.monotonic() > self._show_at:
            from tqdm import tqdm  # imported late: most conversions end before this point

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=self._done,
                unit=self._unit,
                unit_scale=self._unit == "B",
                leave=False,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def track(items: Collection[T], label: str) -> Iterator[T]:
    """Iterate over `items` with a `Meter`."""
    if not _is_watched():
        yield from items
        return
    with Meter(label, len(items)) as meter:
        for item in items:
            yield item
            meter.advance()
