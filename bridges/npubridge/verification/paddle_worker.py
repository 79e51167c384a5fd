"""Runs a model in Paddle, op by op, and saves the tensors that a request asks for.

A script for Paddle's own interpreter, which may be an older Python without this package: it imports nothing of ours.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import paddle

# What only names, packs or unpacks values has no position among a program's ops.
UNCOUNTED = {"feed", "fetch", "pd_op.data", "pd_op.feed", "pd_op.fetch"}


def counted(op_type: str) -> bool:
    return op_type not in UNCOUNTED and not op_type.startswith("builtin.")


def load_legacy(request: dict[str, Any], executor: Any, taps: list[Any]) -> tuple[Any, list[Any]]:
    program = paddle.static.deserialize_program(Path(request["program"]).read_bytes())
    block = program.desc.block(0)
    if weights := request["weights"]:
        folder, name = (weights, None) if Path(weights).is_dir() else (str(Path(weights).parent), Path(weights).name)
        stored = [var for var in program.list_vars() if paddle.static.io.is_persistable(var)]
        paddle.static.load_vars(executor, folder, program, stored, filename=name)
    for index in reversed(range(block.op_size())):
        if not counted(block.op(index).type()):
            block._remove_op(index, index + 1)
    copies = [f"npubridge.tap.{number}" for number in range(len(taps))]
    for number, (position, variable, *_) in reversed(list(enumerate(taps))):
        # A copy made at once, since a later op may write to the same variable.
        copy = block.var(copies[number].encode())
        copy.set_type(block.find_var(variable.encode()).type())
        copy.set_dtype(block.find_var(variable.encode()).dtype())
        op = block._insert_op(position + 1)
        op.set_type("assign")
        op.set_input("X", [variable])
        op.set_output("Out", [copies[number]])
    program = paddle.static.Program.parse_from_string(program.desc.serialize_to_string())
    return program, [*copies, *(variable for variable, _ in request["outputs"])]


def load_pir(request: dict[str, Any], executor: Any, taps: list[Any]) -> tuple[Any, list[Any]]:
    program, _, _ = paddle.static.load_inference_model(
        str(Path(request["program"]).parent),
        executor,
        model_filename=request["program"],
        params_filename=request["weights"] or None,
    )
    block = program.global_block()
    ops = [op for op in block.ops if counted(op.name())]
    outputs = []
    for op in sorted((op for op in block.ops if op.name() == "pd_op.fetch"), key=lambda op: op.attrs()["col"]):
        outputs.append(op.operand_source(0))
        block.remove_op(op)  # the executor adds its own, and numbers them
    fetches = []
    with paddle.static.program_guard(program):
        for position, _, result, item, _ in taps:
            paddle.pir.set_insertion_point_after(ops[position])
            value = ops[position].result(result)
            if value.is_combine() or str(value.type()).startswith("vec"):
                value = paddle._C_ops.builtin_split(value)[item]
            fetches.append(paddle._C_ops.assign(value))
        paddle.pir.reset_insertion_point_to_end()
    return program, [*fetches, *outputs]


def main() -> None:
    request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    if request["pir"] and paddle.__version__.startswith("2."):
        sys.exit(f"Paddle {paddle.__version__} cannot read a Paddle 3 program")
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    for taps in request["runs"]:
        with paddle.static.scope_guard(paddle.static.Scope()):
            program, fetches = (load_pir if request["pir"] else load_legacy)(request, executor, taps)
            paddle.seed(0)
            feeds = {name: np.load(file) for name, file in request["inputs"]}
            results = executor.run(program, feed=feeds, fetch_list=fetches)
            for (*_, file), result in zip([*taps, *request["outputs"]], results):  # noqa: B905 - for Python 3.9
                if result is not None:
                    np.save(file, np.array(result), allow_pickle=False)
            del results
    Path(request["done"]).write_text(paddle.__version__, encoding="utf-8")


if __name__ == "__main__":
    main()
