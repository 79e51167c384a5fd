"""Reads a protobuf program: `.pdmodel` or `__model__`."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError

from npubridge.errors import UnsupportedError
from npubridge.frontend import fluid
from npubridge.frontend.attributes import LazyAttributes
from npubridge.frontend.files import File
from npubridge.frontend.fluid import VarKind
from npubridge.frontend.program import Block, Dialect, OpInfo, Program, VarInfo, VarRef
from npubridge.frontend.protobuf_schema import ProgramDesc

_BLOCK, _BLOCKS = 8, 10
_UNREADABLE_WEIGHTS = (VarKind.SELECTED_ROWS, VarKind.STRING, VarKind.STRINGS, VarKind.VOCABULARY)


def read_program(file: File) -> tuple[Program, list[VarInfo]]:
    """The program, and the weights that were saved with it."""
    try:
        descs = ProgramDesc.FromString(file.data).blocks
    except DecodeError as error:
        raise file.damaged("the program is cut short or corrupt") from error
    blocks = [_block(file, index, desc, len(descs)) for index, desc in enumerate(descs)]
    optimised = any(fluid.KERNEL_TYPE in op.attrs for block in blocks for op in block.ops[:1] + block.ops[-1:])
    program = fluid.assemble(file, Dialect.LITE if optimised else Dialect.LEGACY, blocks)
    stored = {var.name: var for block in reversed(blocks) for var in block.variables.values() if var.persistable}
    return program, list(stored.values())


def _block(file: File, index: int, desc: Any, block_count: int) -> Block:
    ops = [
        OpInfo(
            op.type,
            {argument.name: argument.variables[:] for argument in op.inputs},
            {argument.name: argument.variables[:] for argument in op.outputs},
            _Attributes(file, op, block_count),
        )
        for op in desc.ops
    ]
    variables = (_variable(file, var) for var in desc.vars)
    return Block(index, 0 if index else None, {var.name: var for var in variables}, ops)


def _variable(file: File, var: Any) -> VarInfo:
    var_type = var.type
    kind = var_type.kind
    if kind in _UNREADABLE_WEIGHTS and var.persistable:
        raise UnsupportedError(
            f"{file.path} stores {var.name!r} as {VarKind(kind).name.lower().replace('_', ' ')}, and only dense "
            "tensors are supported. Export the model without its tokenizer or sparse table."
        )
    field = "array" if kind == VarKind.ARRAY else "dense"
    tensor = getattr(var_type, field).tensor
    dims = tuple(tensor.dims[:]) if var_type.HasField(field) else None
    return fluid.variable(var.name, kind, tensor.dtype, dims, var.persistable)


def _scalar(scalar: Any) -> Any:
    return {1: scalar.b, 2: scalar.i, 3: scalar.r, 4: complex(scalar.c.r, scalar.c.i)}.get(scalar.type)


# By Paddle's AttrType. Slicing is the fast way to make a list of a repeated field.
_DECODERS: dict[int, Callable[[Any], Any]] = {
    0: attrgetter("i"),
    1: attrgetter("f"),
    2: lambda attr: attr.s.decode(errors="replace"),
    3: lambda attr: attr.ints[:],
    4: lambda attr: attr.floats[:],
    5: lambda attr: [text.decode(errors="replace") for text in attr.strings],
    6: attrgetter("b"),
    7: lambda attr: attr.bools[:],
    9: attrgetter("l"),
    11: lambda attr: attr.longs[:],
    12: lambda attr: attr.doubles[:],
    13: lambda attr: VarRef(attr.var),
    14: lambda attr: [VarRef(name) for name in attr.vars],
    15: attrgetter("d"),
    16: lambda attr: _scalar(attr.scalar),
    17: lambda attr: [_scalar(scalar) for scalar in attr.scalars],
}


class _Attributes(LazyAttributes):
    __slots__ = ("_block_count", "_file", "_op")

    def __init__(self, file: File, op: Any, block_count: int) -> None:
        super().__init__()
        self._file, self._op, self._block_count = file, op, block_count

    def _index(self) -> dict[str, Any]:
        attrs = {attr.name: attr for attr in self._op.attrs}
        attrs.pop("op_callstack", None)
        return attrs

    def _decode(self, name: str, encoded: Any) -> Any:
        kind = encoded.type
        if decoder := _DECODERS.get(kind):
            return decoder(encoded)
        if kind == _BLOCK:
            return fluid.block_ref(self._file, encoded.block, self._block_count)
        if kind == _BLOCKS:
            return [fluid.block_ref(self._file, index, self._block_count) for index in encoded.blocks]
        raise self._file.damaged(f"the attribute {name!r} of a {self._op.type} op has the unknown type {kind}")
