"""Calibration samples of any size that the model takes, cut to the shapes of one build."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from npubridge.ir.dtypes import Array
from npubridge.runtime import write_arrays

Sample = Mapping[str, Array]
MAX_WINDOWS = 32  # from one sample


def write_fitted(samples: Sequence[Sample], shapes: Mapping[str, tuple[int, ...]], folder: Path) -> None:
    """Fill `folder` for `calibration`, in the order of `samples`."""
    for number, window in enumerate(window for sample in samples for window in _windows(sample, shapes)):
        write_arrays(folder / f"{number:08}.npz", window)


def _windows(sample: Sample, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[Sample]:
    """Windows that span a sample that is too large. One that is too small is repeated: padding would add values."""
    shapes = {name: _closed(shape, sample[name]) for name, shape in shapes.items()}
    sizes = [pair for name, shape in shapes.items() for pair in zip(sample[name].shape, shape, strict=True)]
    if any(wanted and not have for have, wanted in sizes):
        return
    count = min(max((math.ceil(have / wanted) for have, wanted in sizes if wanted), default=1), MAX_WINDOWS)
    for position in np.linspace(0, 1, count):
        yield {name: _window(sample[name], shape, position) for name, shape in shapes.items()}


def _closed(shape: tuple[int, ...], array: Array) -> tuple[int, ...]:
    """Where a build leaves a size open, the sample keeps its own."""
    return tuple(have if wanted < 0 else wanted for have, wanted in zip(array.shape, shape, strict=True))


def _window(array: Array, shape: tuple[int, ...], position: float) -> Array:
    for axis, (have, wanted) in enumerate(zip(array.shape, shape, strict=True)):
        if have != wanted:
            array = array.take(round(position * max(have - wanted, 0)) + np.arange(wanted), axis, mode="wrap")
    return array
