"""Strings the stages together."""

from npubridge.pipeline.compilation import Compiled, compile
from npubridge.pipeline.conversion import convert
from npubridge.pipeline.graphs import GraphOptions, lower_model
from npubridge.pipeline.inspection import Inspection, inspect

__all__ = ["Compiled", "GraphOptions", "Inspection", "compile", "convert", "inspect", "lower_model"]
