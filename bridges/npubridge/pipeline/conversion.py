"""`convert`: a Paddle model as one ONNX file."""

from __future__ import annotations

from typing import Unpack

from npubridge import bundle, emit
from npubridge.bundle.manifest import StrPath
from npubridge.collector import collector_paused
from npubridge.frontend import Model
from npubridge.lowering import Shapes
from npubridge.pipeline.graphs import GraphOptions, as_model, converted_graph
from npubridge.pipeline.precision import PrecisionReport


@collector_paused()
def convert(
    model: StrPath | Model,
    output: StrPath,
    shapes: Shapes | None = None,
    *,
    opset: int = emit.DEFAULT_OPSET,
    check: bool = False,
    precision: str | None = None,
    calibration: StrPath | None = None,
    mixed_precision_config: StrPath | None = None,
    **options: Unpack[GraphOptions],
) -> PrecisionReport:
    """Write `model` to the ONNX file `output`, whole or not at all. Sizes that `shapes` does not fix stay dynamic.

    With `check`, ONNX's own checker must pass the file first.
    """
    emit.check_opset(opset)
    model = as_model(model)
    bundle.check_file_output(output, model.files)
    graph, report = converted_graph(
        model,
        shapes,
        precision=precision,
        calibration=calibration,
        mixed_precision_config=mixed_precision_config,
        **options,
    )
    with bundle.replacing_file(output, model.files) as staged:
        emit.save(graph, staged, opset, native_half=precision == "fp16")
        if check:
            emit.check_file(staged)
    return report
