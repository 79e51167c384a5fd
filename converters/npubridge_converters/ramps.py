"""Evenly spaced numbers, and the masks that come from comparing positions."""

from npubridge.errors import ShapeError
from npubridge.ir import Builder, DType, Value
from npubridge.lowering import Op, converter


@converter("range", pir="arange(Start, End, Step)")
def arange(op: Op, g: Builder) -> Value:
    dtype = op.dtype("dtype", op.input("Start").dtype)
    start, stop, step = (op.scalar(name, dtype) for name in ("Start", "End", "Step"))
    if dtype.is_integer:
        return g.range(start, stop, step, dtype)
    # The count is rounded as Paddle rounds it; ONNX Runtime's own range divides in double precision.
    count = g.unary("ceil", g.div(g.sub(stop, start), step))
    return g.add(start, g.mul(g.cast(g.range(0, count), dtype), step))


@converter("linspace", pir="linspace(Start, Stop, Num)")
def linspace(op: Op, g: Builder) -> Value:
    """Paddle counts the first half up from the start and the rest down from the stop, in double precision."""
    dtype, count = op.dtype("dtype", DType.FLOAT32), op.scalar("Num", DType.INT64)
    start, stop = (g.cast(op.scalar(name, dtype), DType.FLOAT64) for name in ("Start", "Stop"))
    index, last = g.range(0, count), g.sub(count, 1)
    step = g.div(g.sub(stop, start), g.cast(g.maximum(last, 1), DType.FLOAT64))
    up = g.add(start, g.mul(step, g.cast(index, DType.FLOAT64)))
    down = g.sub(stop, g.mul(step, g.cast(g.sub(last, index), DType.FLOAT64)))
    return g.cast(g.select(g.compare(index, "<", g.maximum(g.div(count, 2), 1)), up, down), dtype)


def _diagonals(g: Builder, rows: Value, mode: str, columns: Value, offset: int = 0) -> Value:
    """A matrix that compares each element's row, moved by `offset`, with its column."""
    return g.compare(g.unsqueeze(g.add(g.range(0, rows), offset), [1]), mode, g.range(0, columns))


@converter("eye", pir="eye(num_rows, num_columns)")
def eye(op: Op, g: Builder) -> Value:
    rows, columns = op.scalar("num_rows", DType.INT64), op.scalar("num_columns", DType.INT64, -1)
    columns = g.select(g.compare(columns, "==", -1), rows, columns)
    return g.cast(_diagonals(g, rows, "==", columns), op.dtype("dtype", DType.FLOAT32))


@converter("tril_triu", "tril", "triu", pir="tril|triu(X)")
def triangle(op: Op, g: Builder) -> Value:
    x, lower = op.input("X"), op.bool("lower", op.type == "tril")
    kept = _diagonals(g, g.dim(x, -2), ">=" if lower else "<=", g.dim(x, -1), op.int("diagonal", 0))
    return g.select(kept, x, 0)


@converter("one_hot_v2", "one_hot", pir="one_hot as one_hot_v2(X, depth)", ignores=["allow_out_of_range"])
def one_hot(op: Op, g: Builder) -> Value:
    """The first version replaces a last axis of size 1; the second adds an axis."""
    x = g.cast(op.input("X"), DType.INT64)
    if op.type == "one_hot_v2":
        x = g.unsqueeze(x, [-1])
    elif isinstance(x.shape[-1], int) and x.shape[-1] != 1:
        raise ShapeError(f"its input is {x.descriptor}, but the last size must be 1")
    classes = g.range(0, op.scalar("depth", DType.INT64, via="depth_tensor"))
    return g.cast(g.compare(x, "==", classes), op.dtype("dtype", DType.FLOAT32))


@converter("sequence_mask", pir="sequence_mask(X, maxlen)", outputs="Y")
def sequence_mask(op: Op, g: Builder) -> Value:
    """A negative `maxlen` stands for the largest length."""
    lengths, width = op.input("X"), op.scalar("maxlen", DType.INT64, -1, via="MaxLenTensor")
    longest = g.cast(g.reduce("max", lengths, range(lengths.rank)), DType.INT64)
    positions = g.cast(g.range(0, g.select(g.compare(width, "<", 0), longest, width)), lengths.dtype)
    return g.cast(g.compare(positions, "<", g.unsqueeze(lengths, [-1])), op.dtype("out_dtype", DType.INT64))
