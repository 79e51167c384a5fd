"""Activations that an optimiser has folded into another op's attributes."""

from npubridge.errors import UnsupportedError
from npubridge.ir import ActivationMode, Builder, Value
from npubridge.lowering import Op


def fused_activation(op: Op, g: Builder, x: Value, attribute: str) -> Value:
    """`x`, through the activation that `attribute` names."""
    match op.str(attribute, ""):
        case "":
            return x
        case "relu":
            return g.activation(x, ActivationMode.RELU)
        case name:
            raise UnsupportedError(f"the fused activation {name!r} is not supported")
