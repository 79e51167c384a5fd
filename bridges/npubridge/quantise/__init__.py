"""Calibration: runs a graph on samples, and gives its tensors integer types."""

from npubridge.quantise.comparison import compare
from npubridge.quantise.int8 import Int8Plan, to_int8
from npubridge.quantise.samples import Sample, random_samples, read_samples
from npubridge.quantise.statistics import gather_statistics

__all__ = ["Int8Plan", "Sample", "compare", "gather_statistics", "random_samples", "read_samples", "to_int8"]
