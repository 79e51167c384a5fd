"""The largest, smallest and distinct elements, and sorting."""

from npubridge.ir import Builder, DType, Value, normalise_axis
from npubridge.ir.ops.ranking import ArgReduce, TopK, Unique
from npubridge.lowering import Op, converter


@converter("arg_max", "arg_min", pir=("argmax as arg_max(X, axis)", "argmin as arg_min(X, axis)"))
def arg_extreme(op: Op, g: Builder) -> Value:
    x, axis, keep = op.input("X"), op.int("axis", 0), op.bool("keepdims", False)
    largest, flatten = op.type == "arg_max", op.bool("flatten", False)
    if flatten or not x.rank:
        kept_rank = x.rank if flatten else 1
        index = g.reshape(g.apply(ArgReduce(0, largest), g.flatten(x)), [1] * kept_rank if keep else [])
    else:
        index = g.apply(ArgReduce(normalise_axis(axis, x.rank), largest, keep), x)
    return g.cast(index, op.dtype("dtype", DType.INT64))


@converter("top_k", "top_k_v2", pir="topk as top_k_v2(X, k)", outputs=("Out", "Indices"), ignores=("sorted",))
def top_k(op: Op, g: Builder) -> dict[str, Value]:
    return _first(g, op.input("X"), op.int("axis", -1), op.vector("k", 1, via="K"), op.bool("largest", True))


@converter("argsort", pir="argsort(X)", outputs=("Out", "Indices"), ignores=("stable",))
def argsort(op: Op, g: Builder) -> dict[str, Value]:
    return _first(g, op.input("X"), op.int("axis", -1), None, op.bool("descending", False))


def _first(g: Builder, x: Value, axis: int, count: Value | None, largest: bool) -> dict[str, Value]:
    """The first `count` elements in sorted order, or all of them."""
    if not x.rank:
        return {"Out": x, "Indices": g.const(0, DType.INT64)}
    values, indices = g.apply_many(TopK(normalise_axis(axis, x.rank), largest), x, count or g.dim(x, axis))
    return {"Out": values, "Indices": indices}


@converter(
    "unique",
    pir="unique(X)",
    outputs=("Out", "Indices", "Index", "Counts"),
    ignores=("return_index", "return_inverse", "return_counts"),
)
def unique(op: Op, g: Builder) -> dict[str, Value]:
    x, axes, dtype = op.input("X"), op.ints("axis", []), op.dtype("dtype", DType.INT64)
    distinct = Unique(normalise_axis(axes[0], x.rank) if axes else 0, op.bool("is_sorted", op.is_pir))
    values, *indices = g.apply_many(distinct, x if axes else g.flatten(x))
    first, inverse, counts = (g.cast(index, dtype) for index in indices)
    return {"Out": values, "Indices": first, "Index": inverse, "Counts": counts}
