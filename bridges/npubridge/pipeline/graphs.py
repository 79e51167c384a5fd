"""From a Paddle model to an optimised IR graph: the part that every command shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict, Unpack

from npubridge import frontend, lowering, passes
from npubridge.bundle.manifest import StrPath
from npubridge.errors import UsageError
from npubridge.frontend import Model
from npubridge.ir import Graph
from npubridge.lowering import Shapes
from npubridge.pipeline.op_configs import OpConfig
from npubridge.pipeline.precision import PrecisionReport, PrecisionRequest


class GraphOptions(TypedDict, total=False):
    """The keyword arguments of `lower_model` that `convert` and `compile` pass on."""

    outputs: Sequence[str]
    plugins: Sequence[StrPath]


def as_model(model: StrPath | Model) -> Model:
    return model if isinstance(model, Model) else frontend.load(model)


def output_list(outputs: Sequence[str]) -> list[str]:
    return [outputs] if isinstance(outputs, str) else list(outputs)


def load_plugins(plugins: Sequence[StrPath]) -> None:
    for plugin in [plugins] if isinstance(plugins, str | PathLike) else plugins:
        lowering.load_plugin(plugin)


def lower_model(model: Model, shapes: Shapes | None = None, **options: Any) -> Graph:
    """The graph that `convert` writes. `options` are those of `GraphOptions`, and those of precision."""
    return converted_graph(model, shapes, **options)[0]


def converted_graph(
    model: Model,
    shapes: Shapes | None = None,
    *,
    precision: str | None = None,
    calibration: StrPath | None = None,
    mixed_precision_config: StrPath | None = None,
    **options: Unpack[GraphOptions],
) -> tuple[Graph, PrecisionReport]:
    request = PrecisionRequest.of(precision, calibration, mixed_precision_config)
    graph = optimised_graph(model, shapes, request.configs, **options)
    request.restore_floats(graph)
    return request.for_any_runtime(graph)


def optimised_graph(
    model: Model,
    shapes: Shapes | None,
    configs: Mapping[str, OpConfig],
    *,
    outputs: Sequence[str] = (),
    plugins: Sequence[StrPath] = (),
    **unknown: object,
) -> Graph:
    """Convert and optimise. `configs` give each mark to the ops that they select."""
    if unknown:
        raise UsageError(
            f"there is no option {next(iter(unknown))!r} here. Check its spelling, and if it needs a target."
        )
    load_plugins(plugins)
    marks: dict[str, frozenset[str]] = {}
    for mark, config in configs.items():
        for name in lowering.select_ops(model.program, *config) if config.text else ():
            marks[name] = marks.get(name, frozenset()) | {mark}
    graph = lowering.lower(model, shapes, outputs=output_list(outputs), marks=marks).graph
    passes.optimise(graph)
    return graph
