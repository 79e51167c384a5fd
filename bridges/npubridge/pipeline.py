"""Strings the stages together."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from npubridge import bundle, emit, frontend, lowering, passes
from npubridge.frontend import Model
from npubridge.ir import Graph

StrPath = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]


def lower_model(model: Model, shapes: Shapes | None = None, *, outputs: Sequence[str] = ()) -> Graph:
    graph = lowering.lower(model, shapes, outputs=outputs).graph
    passes.optimise(graph)
    return graph


def convert(
    model: StrPath | Model, output: StrPath, shapes: Shapes | None = None, *, opset: int = emit.DEFAULT_OPSET
) -> None:
    model = model if isinstance(model, Model) else frontend.load(model)
    graph = lower_model(model, shapes)
    with bundle.replacing_file(output, model.files) as staged:
        emit.save(graph, staged, opset)
