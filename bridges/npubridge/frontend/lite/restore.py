"""Undoes what Paddle-Lite's optimiser did for one device, so that converters see ordinary ops."""

from __future__ import annotations

from npubridge.errors import UnsupportedError
from npubridge.frontend.files import File
from npubridge.frontend.fluid import KERNEL_TYPE, known_dtype
from npubridge.frontend.program import Block, BlockRef, Model, OpInfo, VarInfo
from npubridge.ir.dtypes import DType

_IMAGE_OPS = ("conv2d", "depthwise_conv2d", "conv2d_transpose", "pool2d")
_INTEGER_KERNELS = {str(dtype.to("lite")): dtype for dtype in (DType.INT32, DType.INT64)}


def restore(file: File, model: Model) -> None:
    blocks = model.program.blocks
    _inline_subgraphs(file, blocks)
    model.program.inputs = [_declared(var, blocks[0]) if var.shape is None else var for var in model.program.inputs]
    for op in (op for block in blocks for op in block.ops):
        if op.type == "sparse_conv2d":
            raise UnsupportedError(
                f"{file.path} has sparse_conv2d ops, whose weights are packed for one input size and cannot be "
                "restored. Use the Paddle model that it was made from, or run paddle_lite_opt without --sparse_model."
            )


def _inline_subgraphs(file: File, blocks: list[Block]) -> None:
    """A `subgraph` op's block holds ordinary ops on the enclosing block's variables. It is left empty."""
    pending = [blocks[0]]
    while pending:
        block = pending.pop()
        waiting, block.ops = block.ops[::-1], []
        while waiting:
            op = waiting.pop()
            body = op.attrs.get("sub_block")
            if op.type != "subgraph":
                block.ops.append(op)
                if isinstance(body, BlockRef):
                    blocks[body.index].parent = block.index
                    pending.append(blocks[body.index])
            elif isinstance(body, BlockRef):
                inner = blocks[body.index]
                waiting += reversed(inner.ops)
                for name, var in inner.variables.items():
                    block.variables.setdefault(name, var)
                inner.ops, inner.variables = [], {}
            else:
                raise file.damaged("a subgraph op has no block")


def _declared(var: VarInfo, block: Block) -> VarInfo:
    """Before release 2.7 an input has no type in the file: it is whatever the kernel that reads it takes."""
    name = var.name
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    for op in block.ops:
        if name not in op.input_names():
            continue
        dtype = dtype or _kernel_dtype(op, name)
        if op.type in _IMAGE_OPS:
            shape = (-1,) * 4
        if op.type not in ("calib", "io_copy", "layout") or not op.output_names():
            break
        name = op.output_names()[0]
    block.variables[var.name] = VarInfo(var.name, dtype or DType.FLOAT32, shape)
    return block.variables[var.name]


def _kernel_dtype(op: OpInfo, name: str) -> DType:
    if name in op.inputs.get("Ids", ()):
        return DType.INT64
    source = op.attrs.get("in_dtype")
    if op.type == "cast" and isinstance(source, int) and (dtype := known_dtype(source)):
        return dtype
    precision = str(op.attrs.get(KERNEL_TYPE, "")).split("/")[3:4]  # op/alias/target/precision/layout
    return _INTEGER_KERNELS.get("".join(precision), DType.FLOAT32)
