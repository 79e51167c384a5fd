"""The builder, put together from its groups of shorthands."""

from npubridge.ir.builder.layers import Builder
from npubridge.ir.builder.tensors import END, Sizes, is_channels_last

__all__ = ["END", "Builder", "Sizes", "is_channels_last"]
