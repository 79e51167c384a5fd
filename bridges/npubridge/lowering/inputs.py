"""The model's inputs, with the shapes that the user fixed."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence

from npubridge.errors import ModelError, UsageError
from npubridge.frontend import Program, VarInfo
from npubridge.ir import Descriptor, Value

Shapes = Mapping[str, Sequence[int]]


def model_inputs(program: Program, shapes: Shapes) -> list[Value]:
    names = [declared.name for declared in program.inputs]
    if unknown := [name for name in shapes if name not in names]:
        raise UsageError(f"the model has no input {unknown[0]!r}; its inputs are {', '.join(map(repr, names))}")
    return [_input(declared, shapes.get(declared.name)) for declared in program.inputs]


def _input(declared: VarInfo, wanted: Sequence[int] | None) -> Value:
    name, sizes = declared.name, declared.shape
    if declared.dtype is None or (sizes is None and wanted is None):
        raise ModelError(f"the model does not say what its input {name!r} is")
    if wanted is not None:
        sizes = _fixed(declared, wanted)
    shape = tuple(size if size >= 0 else f"{name}_dim{axis}".lstrip("?") for axis, size in enumerate(sizes or ()))
    return Value(Descriptor(shape, declared.dtype), name)


def _fixed(declared: VarInfo, wanted: Sequence[int]) -> tuple[int, ...]:
    """`wanted`, in which -1 leaves a size open. It may differ from a declared size, as Paddle's predictor allows."""
    try:
        sizes = tuple(map(operator.index, wanted))
    except TypeError:
        raise UsageError(f"the shape of {declared.name!r} must be whole numbers, not {wanted!r}") from None
    if min(sizes, default=0) < -1 or (declared.shape and len(declared.shape) != len(sizes)):
        raise UsageError(f"the input {declared.name!r} is {list(declared.shape or ())} and cannot be {list(sizes)}")
    return sizes
