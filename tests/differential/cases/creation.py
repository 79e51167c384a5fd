"""Ops that make tensors: constants, copies, ramps, masks and noise."""

import numpy as np

from differential.harness import F, case, formula, paddle, same_distribution, same_shapes

CODES = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "float64": 6}


def any_dtype(d):
    return d.dtype("float64", "int32", "int64", "bool")


def fill_value(d, dtype):
    if dtype.startswith("float"):
        return d.choice(0.1, -2, 1e-30, float("inf"), float("-inf"), float("nan"))
    return d.choice(0, 1, -7, 2**24 + 1, 2.75, 2**40 + 1 if dtype == "int64" else 3)


@case
def full(d):
    dtype = any_dtype(d)
    value = d.input(d.choice([], [1]), dtype, dynamic=False) if d.chance(0.3) else fill_value(d, dtype)
    return paddle.full(d.maybe_tensor(d.shape(1, low=d.choice(0, 1, 1))) if d.chance(0.8) else [], value, dtype)


@case
def full_like(d):
    x, dtype = d.input(d.shape(), any_dtype(d)), any_dtype(d)
    value = d.choice(0, 1, 2.5, -3)
    return paddle.full_like(x, value, dtype), paddle.zeros_like(x), paddle.ones_like(x)


@case(version=2)
def fluid_fills(d):
    shape, dtype, sizes = d.shape(1), d.dtype(), d.shape(1)
    x = d.input(shape, dtype)
    axes = {"input_dim_idx": d.int(0, len(shape) - 1), "output_dim_idx": d.int(0, len(sizes) - 1)}
    return [
        d.op("fill_constant_batch_size_like", {"Input": x}, shape=sizes, dtype=CODES[dtype], value=3.0, **axes),
        d.op("fill_zeros_like", {"X": x}),
        d.op("fill_zeros_like2", {"X": x}, dtype=CODES[dtype]),
    ]


@case(version=3)
def fills_in_place(d):
    shape, place = d.shape(1), paddle.CPUPlace()
    x, dtype = d.input(shape), paddle.base.core.DataType.FLOAT32
    return [
        paddle._C_ops.full_(x + x, shape, 1.5, dtype, place),
        paddle._C_ops.full_batch_size_like(x, [2, 3], dtype, 2.5, d.int(0, len(shape) - 1), d.int(0, 1), place),
        paddle._C_ops.fill(x, -0.5),
    ]


@case(compare=same_shapes)
def empty(d):
    x = d.input(d.shape(), d.dtype())
    like = paddle.empty_like(x) if d.version == 2 else paddle._C_ops.empty_like(x, x.dtype, paddle.CPUPlace())
    return paddle.empty(d.maybe_tensor(d.shape(1)), d.dtype()), like


@case
def assign(d):
    shape, dtype = d.shape(), any_dtype(d)
    target = paddle.assign(d.array(shape, dtype))
    paddle.assign(d.input(shape, dtype) if d.flag() else d.array(shape, dtype), target)
    return target, paddle.assign(d.array(d.shape(), any_dtype(d)))


@formula
def copies(d):
    x = d.input(d.shape(), any_dtype(d))
    for op_type in ("share_data", "memcpy", "memcpy_d2h", "memcpy_h2d"):
        x = d.op(op_type, {"X": x}, x)
    for op_type in ("io_copy", "io_copy_once", "layout", "layout_once"):
        x = d.op(op_type, {"Input": x}, x)
    return x


@formula
def assign_value_by_dtype(d):
    dtype, name = d.choice(("float32", "fp32_values"), ("int32", "int32_values"), ("int64", "int64_values"))
    values = d.array(d.shape(1), dtype)
    attrs = {name: values.ravel().tolist(), "shape": list(values.shape), "dtype": CODES[dtype]}
    constant, x = d.op("assign_value", {}, values, **attrs), d.input(values)
    return d.op("stack", {"X": [x, constant]}, {"Y": np.stack([x, values])}, axis=0)


@case
def arange(d):
    dtype, count = d.dtype(), d.int(0, 12)
    floats = dtype.startswith("float")
    start, step = (d.choice(0, 0.1, -1.3), d.choice(0.1, 0.3, -0.7)) if floats else (d.int(-3, 3), d.choice(1, 2, -3))
    stop = start + step * count + d.choice(0, 0, 1 if step > 0 else -1)
    return paddle.arange(*(d.maybe_tensor(bound, dtype) for bound in (start, stop, step)), dtype)


@case(version=3)
def closed_range(d):
    dtype = d.dtype()
    step = d.choice(0.25, -0.5, 0.3) if "float" in dtype else d.choice(1, 2, -3)
    return paddle.range(1, 1 + d.int(1, 7) * (1 if step > 0 else -1), step, dtype)


@case
def diagonals(d):
    shape, offset = d.shape(2, low=2), d.int(-1, 1)
    return [
        paddle.diagonal(d.input(shape, d.dtype()), offset, *d.axes(len(shape), 2, 2)),
        paddle.diag(d.input(d.shape(1, 2, low=2), d.dtype()), offset, d.choice(0, 2)),
    ]


@case
def trace_and_diag_embed(d):
    shape, offset = d.shape(2, 3, low=2), d.int(-2, 2)
    x = d.input(shape, d.dtype())
    return paddle.trace(x, offset, *d.axes(len(shape), 2, 2)), paddle.diag_embed(
        x, offset, *d.permutation(len(shape) + 1)[:2]
    )


@case(keep=1)
def triangle_indices(d):
    arguments = (*d.ints(2, 1, 4), d.int(-2, 2), d.choice("int32", "int64"))
    return paddle.tril_indices(*arguments), paddle.triu_indices(*arguments)


@case
def logspace(d):
    return paddle.logspace(d.real(), d.real(), d.maybe_tensor(d.int(1, 9)), d.real(1, 9), d.dtype("float64"))


@case
def linspace(d):
    dtype = d.dtype()
    bounds = [d.maybe_tensor(d.real(-9, 9) if "float" in dtype else d.int(-20, 20), dtype) for _ in range(2)]
    return paddle.linspace(*bounds, d.maybe_tensor(d.int(1, 9)), dtype)


@case
def eye(d):
    return paddle.eye(d.maybe_tensor(d.int(1, 4)), d.maybe_tensor(d.int(1, 4)) if d.flag() else None, d.dtype())


@case
def triangles(d):
    x = d.input(d.shape(2), any_dtype(d))
    return paddle.tril(x, d.int(-4, 4)), paddle.triu(x, d.int(-4, 4))


@case
def one_hot(d):
    depth = d.int(1, 5)
    return F.one_hot(d.input(d.shape(0, 3), d.choice("int32", "int64"), 0, depth - 1), d.maybe_tensor(depth))


@formula
def fluid_one_hot(d):
    x = d.input([*d.shape(1, 2), 1], "int64", 0, 4)
    return d.op("one_hot", {"X": x}, (x == np.arange(4)).astype("float32"), depth=4, allow_out_of_range=True)


@case
def sequence_mask(d):
    lengths = d.input(d.shape(1, 3), d.choice("int32", "int64"), 0, 5)
    return F.sequence_mask(lengths, d.maybe_tensor(d.int(1, 7)) if d.flag() else None, any_dtype(d))


@case(compare=same_distribution, keep=1)
def noise(d):
    shape, dtype = d.maybe_tensor([25, 40]), d.dtype("float64")
    low = d.int(-3, 3)
    return [
        paddle.tensor.random.gaussian(shape, d.real(), d.real(0.5, 2), dtype=dtype),
        paddle.uniform(shape, dtype, float(low), low + d.real(0.5, 3), seed=d.choice(0, 7)),
        paddle.randint(low, low + d.int(2, 5), shape, d.choice("int32", "int64")),
        paddle.bernoulli(d.input(np.full([25, 40], d.real(0.2, 0.8), dtype))),
    ]


@case(compare=same_distribution, keep=1)
def drawn_indices(d):
    weights = d.input(np.tile(np.float32([0.5, 0, 3, 1, 1.5]), (500, 1)))
    return paddle.randperm(1000), paddle.multinomial(weights, 2), paddle.multinomial(weights, 3, replacement=True)


@case(compare=same_distribution, keep=1)
def gumbel_softmax(d):
    logits = d.input(np.tile(np.float32([0.5, -1, 2]), (500, 1)))
    return [F.gumbel_softmax(logits, d.real(0.5, 2), hard)[:, 2] for hard in (False, True)]


@formula(compare=same_distribution)
def noise_like_a_batch(d):
    x, attrs = d.input([25, 2]), {"shape": [40, -1], "output_dim_idx": 1}
    normal, flat = d.rng.normal(1, 2, (40, 25)).astype("float32"), d.rng.uniform(2, 5, (40, 25)).astype("float32")
    return [
        d.op("gaussian_random_batch_size_like", {"Input": x}, normal, mean=1.0, std=2.0, **attrs),
        d.op("uniform_random_batch_size_like", {"Input": x}, flat, min=2.0, max=5.0, **attrs),
    ]


@case(version=2)
def uniform_with_a_diagonal(d):
    diagonal = {"diag_num": d.int(1, 4), "diag_step": d.int(0, 4), "diag_val": 3.0}
    return d.op("uniform_random", {}, {"Out": "float32"}, shape=[4, 4], min=0.0, max=1e-6, dtype=5, **diagonal)


@case(keep=1)
def add_position_encoding(d):
    x, alpha, beta = d.input([d.int(1, 2), d.int(1, 5), 2 * d.int(1, 4)]), d.real(0.5, 2), d.real(0.5, 2)
    if d.version == 3:
        return paddle._C_ops.add_position_encoding(x, alpha, beta)
    return d.op("add_position_encoding", {"X": x}, alpha=alpha, beta=beta)


@case
def diagonal_scatter(d):
    shape, offset = d.shape(2, low=2), d.int(-1, 1)
    axes = d.permutation(len(shape))[:2]
    y = d.input(list(np.empty(shape).diagonal(offset, *axes).shape), dynamic=False)
    return paddle.diagonal_scatter(d.input(shape, dynamic=False), y, offset, *axes)
