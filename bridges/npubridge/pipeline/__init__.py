"""Strings the stages together."""

from npubridge.pipeline.compilation import Compiled, compile
from npubridge.pipeline.conversion import convert
from npubridge.pipeline.graphs import GraphOptions, lower_model
from npubridge.pipeline.inspection import Inspection, inspect
from npubridge.pipeline.precision import PrecisionReport

__all__ = ["Compiled", "GraphOptions", "Inspection", "PrecisionReport", "compile", "convert", "inspect", "lower_model"]
