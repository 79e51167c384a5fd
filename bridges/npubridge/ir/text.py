"""The IR as readable text."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum

from msgspec import Struct
from msgspec.structs import fields

from npubridge.escaping import one_line
from npubridge.ir.descriptor import Descriptor
from npubridge.ir.graph import Graph, Value
from npubridge.ir.names import Names
from npubridge.ir.ops.activation import ActivationMode

MAX_SHOWN_ELEMENTS = 8


def to_text(graph: Graph) -> str:
    """A line for each input, stored constant and node, with descriptors and the Paddle ops behind it."""
    return "\n".join(map(one_line, _Printer().lines(graph, "")))


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._taken = Names()

    def lines(self, graph: Graph, indent: str) -> Iterator[str]:
        for value in graph.inputs:
            yield f"{indent}{self._define(value)} = Data"
        for node in graph.nodes:
            yield from self._constants(node.inputs, indent)
            call = ", ".join([*map(self._use, node.inputs), *attributes(node.op)])
            yield f"{indent}{', '.join(map(self._define, node.outputs))} = {node.op.kind}({call})  # {node.label}"
            for body in node.op.bodies:
                yield f"{indent}{{"
                yield from self.lines(body, indent + "  ")
                yield f"{indent}}}"
        yield from self._constants(list(graph.outputs.values()), indent)
        yield f"{indent}return {', '.join(f'{name}={self._use(value)}' for name, value in graph.outputs.items())}"

    def _constants(self, values: list[Value], indent: str) -> Iterator[str]:
        for value in values:
            if value.is_const and value not in self._names and not _is_shown_inline(value):
                yield f"{indent}{self._define(value)} = Const"

    def _define(self, value: Value) -> str:
        name = self._names[value] = "%" + self._taken.claim(value.name or str(len(self._names)))
        return f"{name}: {_describe(value.descriptor)}"

    def _use(self, value: Value) -> str:
        return self._names.get(value) or f"{value.dtype}({' '.join(str(value.array).split())})"


def _is_shown_inline(value: Value) -> bool:
    return value.rank <= 1 and isinstance(value.size, int) and value.size <= MAX_SHOWN_ELEMENTS


def _describe(descriptor: Descriptor) -> str:
    text = f"{descriptor} {descriptor.format}"
    if (quantisation := descriptor.quantisation) is None:
        return text
    scales = f"{quantisation.scales[0]:.6g}" if quantisation.axis is None else f"per slice of axis {quantisation.axis}"
    return f"{text} <{quantisation.dtype}, scale {scales}>"


def attributes(struct: Struct) -> list[str]:
    """Those that differ from their defaults."""
    given = ((field.name, value) for field in fields(struct) if (value := getattr(struct, field.name)) != field.default)
    return [f"{name}={_show(value)}" for name, value in given if not isinstance(value, Graph)]


def _show(value: object) -> str:
    if isinstance(value, ActivationMode):
        return f"{value.name.lower()}:{value.value}"
    if isinstance(value, Enum):
        return str(value.value)
    if isinstance(value, Struct):
        return f"({', '.join(attributes(value))})"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_show, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
