"""Progress bars: shown on a terminal once work has taken a moment, never in a pipe."""

import sys
import time
from collections.abc import Collection, Iterator
from typing import TypeVar

T = TypeVar("T")
QUIET_SECONDS = 1.0


def track(items: Collection[T], label: str) -> Iterator[T]:
    """Iterate over `items`, with a bar if it is slow and somebody is watching."""
    remaining = iter(items)
    if sys.stderr is not None and sys.stderr.isatty():
        deadline = time.monotonic() + QUIET_SECONDS
        for done, item in enumerate(remaining, 1):
            yield item
            if time.monotonic() > deadline:
                from tqdm import tqdm  # imported late: most conversions end before this point

                yield from tqdm(remaining, label, total=len(items), initial=done, leave=False)
    yield from remaining
