"""Finding where values belong, which are distinct, and how often each occurs."""

import numpy as np

from differential.harness import case, paddle


@case
def unique(d):
    shape = d.shape(1, 3)  # Paddle reads past the end of a 0-D tensor.
    x = d.input(d.array(shape, "int32", -1, 1).astype(d.dtype()))
    axis = d.choice(None, d.axis(len(shape)))
    return paddle.unique(x, d.flag(), d.flag(), d.flag(), axis, d.choice("int32", "int64"))


@case(version=2)
def unique_unsorted(d):
    x = d.input([d.int(1, 9)], "int64", -2, 2)
    return d.op("unique", {"X": x}, {"Out": "int64", "Index": "int32"}, dtype=2)


@case(version=2)
def unique_with_counts(d):
    x = d.input([d.int(1, 9)], "int64", -2, 2)
    return d.op("unique_with_counts", {"X": x}, {"Out": "int64", "Index": "int32", "Count": "int32"}, dtype=2)


@case
def unique_consecutive(d):
    shape = d.shape(1, 3)
    x = d.input(d.array(shape, "int32", 0, 1).astype(d.dtype()))
    return paddle.unique_consecutive(
        x, d.flag(), d.flag(), d.choice(None, d.axis(len(shape))), d.choice("int32", "int64")
    )


@case
def searchsorted(d):
    leading, dtype = d.shape(0, 2), d.dtype()
    sequence = d.operand(np.sort(d.array([*leading, d.int(1, 9)], dtype, special=[1])))
    dtype = d.choice(dtype, dtype, "float32")
    special = [1, np.inf, -np.inf, np.nan] if "float" in dtype else [1]
    values = d.input(leading + d.shape(1, 1 if leading else 3), dtype, special=special)
    return paddle.searchsorted(sequence, values, d.flag(), d.flag())


@case
def bincount(d):
    count = d.int(1, 8)
    x, weights = d.input([count], d.choice("int32", "int64"), 0, 5), d.input([count], d.dtype()) if d.flag() else None
    return paddle.bincount(x, weights, d.choice(0, 3, 9))
