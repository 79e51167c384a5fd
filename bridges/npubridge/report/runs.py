"""Finding runs of like nodes: those of one Paddle op, one kind in a row, or a block that repeats."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from npubridge.ir import Node

MAX_PERIOD = 64  # a transformer's block
MIN_RUN = 3
MIN_NODES_OF_OP = 5


class Run(NamedTuple):
    start: int
    period: int
    repeats: int


def find_runs(nodes: Sequence[Node]) -> list[Run]:
    """In order, and none within another. The nodes of one op make a run that does not repeat."""
    runs, start = [], 0
    kinds: list[Hashable] = [node.op.kind for node in nodes]
    for _, group in groupby(nodes, lambda node: node.origins):
        if (count := len(list(group))) >= MIN_NODES_OF_OP:
            runs.append(Run(start, count, 1))
            kinds[start : start + count] = range(start, start + count)  # like no other
        start += count
    return sorted([*runs, *_repetitions(kinds)])


def _repetitions(kinds: Sequence[Hashable]) -> Iterator[Run]:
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
