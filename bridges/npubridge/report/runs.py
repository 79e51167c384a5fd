"""Finding runs of like nodes: one kind of node in a row, or a block that repeats."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

MAX_PERIOD = 64  # a transformer's block
MIN_RUN = 3


class Run(NamedTuple):
    start: int
    period: int
    repeats: int


def find_runs(kinds: Sequence[Hashable]) -> Iterator[Run]:
    """From the front, each time the longest run, and of those the one with the shortest block."""
    start = 0
    while start < len(kinds):
        runs = (Run(start, period, _repeats(kinds, start, period)) for period in range(1, MAX_PERIOD + 1))
        best = max((run for run in runs if run.repeats > 1), key=lambda run: run.period * run.repeats, default=None)
        if best and best.period * best.repeats >= MIN_RUN:
            yield best
            start += best.period * best.repeats
        else:
            start += 1


def _repeats(kinds: Sequence[Hashable], start: int, period: int) -> int:
    end = start + period
    while end < len(kinds) and kinds[end] == kinds[end - period]:
        end += 1
    return (end - start) // period
