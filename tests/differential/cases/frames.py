"""Cutting a signal into overlapping frames, and adding frames up again."""

from differential.harness import case, paddle


@case
def frame(d):
    others, axis = d.shape(0, 2), d.choice(0, -1)
    shape = [*others, d.int(4, 9)] if axis else [d.int(4, 9), *others]
    return paddle.signal.frame(d.input(shape, d.dtype()), d.int(1, 4), d.int(1, 5), axis)


@case
def overlap_add(d):
    shape, axis = d.shape(2), d.choice(0, -1)
    x = d.input(shape, dynamic=[len(shape) - 1 if axis else 0])
    return paddle.signal.overlap_add(x, d.int(1, shape[-2 if axis else 1]), axis)
