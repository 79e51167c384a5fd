"""Helpers for lists of sizes, some of which may be known only at run time."""

from collections.abc import Callable

from npubridge.errors import ShapeError
from npubridge.ir import Builder, Value

MAX_ENTRIES = 256


def entries(g: Builder, vector: Value) -> list[Value]:
    """Each entry as a vector of its own, which is a constant where the entry is known."""
    if (count := len(vector.dims())) > MAX_ENTRIES:
        raise ShapeError(f"a list that goes by axis has {count} entries")
    return [g.slice(vector, [0], [index], [index + 1]) for index in range(count)]


def fill_in(g: Builder, sizes: Value, meaning: Callable[[int], Value | int]) -> list[Value]:
    """The entries of `sizes`, with `meaning(position)` wherever one is -1."""
    filled = entries(g, sizes)
    for position, known in enumerate(sizes.elements()):
        if known in (-1, None):
            filled[position] = g.select(g.compare(filled[position], "==", -1), meaning(position), filled[position])
    return filled


def with_rank(g: Builder, x: Value, rank: int) -> Value:
    """`x`, with leading axes of size 1 added or dropped."""
    return g.squeeze(x, range(x.rank - rank)) if x.rank > rank else g.unsqueeze(x, range(rank - x.rank))


def broadcast(g: Builder, tensors: list[Value]) -> list[Value]:
    """The tensors, broadcast to one shape."""
    widest = tensors[0]
    for x in tensors[1:]:
        widest = g.expand(widest, g.shape_of(x))
    return [g.expand(x, g.shape_of(widest)) for x in tensors]
