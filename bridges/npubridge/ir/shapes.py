"""Shapes whose sizes may be known only when the model runs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from npubridge.errors import ShapeError

# A dynamic size is a symbol. Equal symbols are equal at run time; different ones may or may not be.
Dim = int | str
Shape = tuple[Dim, ...]

_serial = itertools.count()


def unknown() -> str:
    """A new symbol. Its spelling differs from run to run, so it is never written out."""
    return f"?{next(_serial)}"


def is_anonymous(dim: Dim) -> bool:
    """Whether `dim` came from `unknown`, rather than being a number or a size of the model's inputs."""
    return isinstance(dim, str) and dim[0] == "?"


def is_static(shape: Iterable[Dim | None]) -> bool:
    return all(type(dim) is int for dim in shape)


def static(shape: Sequence[Dim]) -> tuple[int, ...]:
    """`shape` as plain numbers, which it must be."""
    sizes = tuple(dim for dim in shape if isinstance(dim, int))
    if len(sizes) != len(shape):
        raise ShapeError(f"the shape {show(shape)} must be static here: fix the model's inputs with --shape")
    return sizes


def product(shape: Sequence[Dim]) -> Dim:
    return quotient(shape, ())


def known_product(shape: Iterable[Dim]) -> int:
    """The product of the static sizes: a dynamic one counts as 1."""
    return math.prod([dim for dim in shape if isinstance(dim, int)])


def quotient(dividend: Sequence[Dim], divisor: Sequence[Dim]) -> Dim:
    """The product of `dividend` over that of `divisor`, with common symbols cancelled."""
    symbols = [dim for dim in dividend if isinstance(dim, str)]
    for dim in divisor:
        if isinstance(dim, str):
            if dim not in symbols:
                return unknown()
            symbols.remove(dim)
    above, below = known_product(dividend), known_product(divisor)
    if symbols and above:
        return symbols[0] if len(symbols) == 1 and above == below else unknown()
    if not below or above % below:
        raise ShapeError(f"{show(dividend)} does not divide by {show(divisor)}")
    return above // below


def merge(a: Dim, b: Dim) -> Dim:
    """What is known of two sizes that must be equal."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise ShapeError(f"the sizes {a} and {b} must be equal")
    return b if isinstance(b, int) or is_anonymous(a) else a


def require_equal(a: Sequence[Dim], b: Sequence[Dim]) -> None:
    """Refuse two shapes of one rank that are known to differ."""
    for pair in zip(a, b, strict=True):
        merge(*pair)


def broadcast(*shapes: Sequence[Dim]) -> Shape:
    """The shape that numpy's broadcasting gives."""
    result: list[Dim] = []
    for dims in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        wide = set(dims) - {1}
        if len(wide) > 1:
            wide = {dim for dim in wide if isinstance(dim, int)} or {unknown()}
        if len(wide) > 1:
            raise ShapeError(f"the shapes {' and '.join(map(show, shapes))} do not broadcast")
        result.append(wide.pop() if wide else 1)
    return tuple(reversed(result))


def normalise_axis(axis: int, rank: int) -> int:
    """`axis`, counted from the front."""
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is outside a tensor of rank {rank}")
    return axis % rank


def without_ones(shape: Iterable[Dim]) -> list[Dim]:
    return [dim for dim in shape if dim != 1]


def with_dim(shape: Sequence[Dim], axis: int, dim: Dim) -> Shape:
    return (*shape[:axis], dim, *shape[axis + 1 :])


def show(shape: Sequence[Dim]) -> str:
    return f"[{', '.join('?' if isinstance(dim, str) else str(dim) for dim in shape)}]"
