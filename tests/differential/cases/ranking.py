"""The largest, smallest and distinct elements, and sorting."""

from differential.harness import case, paddle


@case
def arg_extremes(d):
    shape = d.shape()
    x = d.input(shape, d.dtype("float64", "int32", "int64", "uint8"), special=[2])
    arguments = (d.choice(None, d.axis(len(shape))), d.flag(), d.choice("int32", "int64"))
    return paddle.argmax(x, *arguments), paddle.argmin(x, *arguments)


@case
def top_k(d):
    shape = d.shape()
    axis = d.axis(len(shape))
    k = d.int(1, shape[axis] if shape else 1)
    x = d.input(shape, d.dtype(), distinct=True)
    return paddle.topk(x, d.tensor([k]) if d.chance(0.3) else k, axis, d.flag())


@case(version=2)
def top_k_of_last_axis(d):
    shape = d.shape(1)
    x = d.input(shape, distinct=True)
    return d.op("top_k", {"X": x}, {"Out": "float32", "Indices": "int64"}, k=d.int(1, shape[-1]))


@case
def sort(d):
    shape = d.shape()
    x, axis, descending = d.input(shape, d.dtype(), special=[1]), d.axis(len(shape)), d.flag()
    return paddle.sort(x, axis, descending), paddle.argsort(x, axis, descending)


@case
def unique(d):
    shape = d.shape(0, 3)
    x = d.input(d.array(shape, "int32", -1, 1).astype(d.dtype()))
    axis = d.choice(None, d.axis(len(shape))) if shape else None
    return paddle.unique(x, d.flag(), d.flag(), d.flag(), axis, d.choice("int32", "int64"))


@case(version=2)
def unique_unsorted(d):
    x = d.input([d.int(1, 9)], "int64", -2, 2)
    return d.op("unique", {"X": x}, {"Out": "int64", "Index": "int32"}, dtype=2)
