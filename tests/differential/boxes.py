"""Boxes for the cases of detection ops."""

import numpy as np


def box_array(d, shape, dtype="float32", *, odd=False):
    """Boxes that crowd each other. With `odd`, many are thin, empty or inside out, and some are equal."""
    shape = [*map(int, shape), 2]
    corners = d.array(shape, dtype, 0, 4, special=[1, 1.25] if odd else ())
    sizes = d.array(shape, dtype, 1.5, 7)
    if odd:
        corners = np.round(corners * 2) / 4
        sizes = np.where(d.rng.random(shape) < 0.6, d.rng.choice([0, 0, 0.125, -0.5, -2], shape), sizes)
    return np.concatenate([corners, corners + sizes], -1).astype(dtype)


def region_counts(d, least=0):
    """How many boxes each image has."""
    return np.array(d.ints(d.int(1, 3), least, 6), "int32")
