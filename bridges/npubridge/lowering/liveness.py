"""Which ops a model's outputs depend on. The others need no converter."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from npubridge.frontend import Block, BlockRef, OpInfo, Program, VarRef

_BLOCK_ATTRIBUTES = ("sub_block", "true_block", "false_block", "body")


def bodies(program: Program, op: OpInfo) -> list[Block]:
    """The blocks that `op` runs, nested ones included."""
    ops, blocks = [op], []
    for outer in ops:
        for name in _BLOCK_ATTRIBUTES:
            if isinstance(reference := outer.attrs.get(name), BlockRef):
                blocks.append(program.blocks[reference.index])
                ops.extend(blocks[-1].ops)
    return blocks


def _reads(op: OpInfo) -> Iterable[str]:
    yield from op.input_names()
    for value in op.attrs.values():
        if type(value) is VarRef:
            yield value.name
        elif type(value) is list and value and type(value[0]) is VarRef:
            yield from (reference.name for reference in value)


def _writes(op: OpInfo) -> list[str]:
    """A Paddle 3 op whose name ends in an underscore may write to its operands."""
    return op.output_names() + (op.input_names() if op.type.endswith("_") else [])


def live_ops(program: Program, needed: set[str], roots: Collection[int] = ()) -> list[int]:
    """The positions in the main block of `roots` and of all that they or `needed` depend on; extends `needed`."""
    live = []
    for index, op in reversed(list(enumerate(program.blocks[0].ops))):
        blocks = bodies(program, op) if len(program.blocks) > 1 else []
        ops = [op, *(inner for block in blocks for inner in block.ops)]
        if index in roots or any(not needed.isdisjoint(_writes(each)) for each in ops):
            live.append(index)
            for each in ops:
                needed.update(_reads(each))
            needed.update(name for block in blocks for name in block.results)
    return live[::-1]
