"""From a Paddle model to an optimised IR graph: the part that every command shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypedDict

from npubridge import frontend, lowering, passes
from npubridge.bundle.manifest import StrPath
from npubridge.frontend import Model
from npubridge.ir import Graph
from npubridge.lowering import Shapes
from npubridge.pipeline.op_configs import OpConfig


class GraphOptions(TypedDict, total=False):
    """The keyword arguments of `lower_model` that `convert` and `compile` pass on."""

    outputs: Sequence[str]
    plugins: Sequence[StrPath]


def as_model(model: StrPath | Model) -> Model:
    return model if isinstance(model, Model) else frontend.load(model)


def lower_model(
    model: Model,
    shapes: Shapes | None = None,
    *,
    outputs: Sequence[str] = (),
    plugins: Sequence[StrPath] = (),
    configs: Mapping[str, OpConfig] | None = None,
) -> Graph:
    """Convert and optimise. `configs` give each mark to the ops that they select."""
    for plugin in plugins:
        lowering.load_plugin(plugin)
    marks: dict[str, frozenset[str]] = {}
    for mark, config in (configs or {}).items():
        for name in lowering.select_ops(model.program, *config) if config.text else ():
            marks[name] = marks.get(name, frozenset()) | {mark}
    graph = lowering.lower(model, shapes, outputs=outputs, marks=marks).graph
    passes.optimise(graph)
    return graph
