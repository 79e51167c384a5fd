"""From a Paddle program to the IR. Converters need only `converter` and `Op` from here."""

from npubridge.lowering.lower import Lowered, lower
from npubridge.lowering.names import name_ops
from npubridge.lowering.op import Op
from npubridge.lowering.registry import Converter, Registry, Results, converter, load_plugin, registry

__all__ = [
    "Converter",
    "Lowered",
    "Op",
    "Registry",
    "Results",
    "converter",
    "load_plugin",
    "lower",
    "name_ops",
    "registry",
]
