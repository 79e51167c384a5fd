"""Undoes what Paddle-Lite's optimiser did for one device, so that converters see ordinary ops and weights."""

from __future__ import annotations

from npubridge.errors import UnsupportedError
from npubridge.frontend.files import File
from npubridge.frontend.program import Block, BlockRef, Model, OpInfo

_FC_PADDING = 4  # surplus rows and columns, which keep x86 off a cache stride


def restore(file: File, model: Model) -> None:
    blocks = model.program.blocks
    _inline_subgraphs(file, blocks)
    for op in (op for block in blocks for op in block.ops):
        if op.type == "sparse_conv2d":
            raise UnsupportedError(
                f"{file.path} has sparse_conv2d ops, whose weights are packed for one input size and cannot be "
                "restored. Use the Paddle model that it was made from, or run paddle_lite_opt without --sparse_model."
            )
        if op.type == "fc" and op.attrs.get("padding_weights"):
            _unpad_fc(file, model, op)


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


def _unpad_fc(file: File, model: Model, op: OpInfo) -> None:
    names = op.inputs.get("W", [])
    padded = model.scope.find(names[0]) if names else None
    if padded is None or padded.ndim != 2 or min(padded.shape) <= _FC_PADDING:
        raise file.damaged("an fc op with padding_weights has no padded weight")
    name = f"{names[0]}@unpadded"  # another op may read the padded one
    model.scope[name] = padded[:-_FC_PADDING, :-_FC_PADDING]
    op.inputs["W"] = [name]
    op.attrs = {**op.attrs, "padding_weights": False}
