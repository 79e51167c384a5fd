"""Matrix products."""

import math

import numpy as np

from differential.harness import F, case, formula, paddle

EQUATIONS = (
    *("ij,jk->ik", "ij,jk", "bqhd,bkhd->bhqk", "bhqk,bkhd->bqhd", "bqc,bchw->bqhw", "i,i->", "i,j->ij", "ij,ij->i"),
    *("ij->ji", "ijk->j", "ji", "ii->i", "ii", "iji->j", "ij,kl->jl", "ij,jk,kl->il", "...ij,...jk->...ik"),
    *("i...->...", "...i,i->...", "abij,ijc->cab"),
)


def matrices(d, dtype, transpose_x, transpose_y, batch_shape):
    rows, inner, columns = d.ints(3, 1, 4)
    x = [*batch_shape(), *([inner, rows] if transpose_x else [rows, inner])]
    y = [*batch_shape(), *([columns, inner] if transpose_y else [inner, columns])]
    return d.input([inner] if d.chance(0.2) else x, dtype), d.operand([inner] if d.chance(0.2) else y, dtype)


@case
def matmul(d):
    dtype, transposes = d.dtype("float64", "float64", "int32", "int64"), (d.flag(), d.flag())
    batch = d.shape(0, 3, high=3) if "float" in dtype else []  # Paddle 3 garbles batches of integers, or hangs.
    return paddle.matmul(*matrices(d, dtype, *transposes, lambda: d.broadcastable(batch)), *transposes)


@case(version=2)
def legacy_matmul(d):
    batch, transpose_x, transpose_y = d.shape(0, 2), d.flag(), d.flag()
    x, y = matrices(d, d.dtype("float64"), transpose_x, transpose_y, lambda: d.choice([], batch))
    return d.op("matmul", {"X": x, "Y": y}, transpose_X=transpose_x, transpose_Y=transpose_y, alpha=d.choice(1.0, 0.3))


@case(version=2)
def mul(d):
    rows, inner, columns = (d.shape(1, 2) for _ in range(3))
    leading = d.choice(inner, [math.prod(inner)])
    operands = {"X": d.input(rows + inner, dynamic=[0]), "Y": d.weight(leading + columns)}
    return d.op("mul", operands, x_num_col_dims=len(rows), y_num_col_dims=len(leading))


@case(version=2)
def fc(d):
    rows, inner, width = d.shape(1, 2), d.shape(1, 2), d.int(1, 4)
    operands = {"Input": d.input(rows + inner, dynamic=[0]), "W": d.weight([math.prod(inner), width])}
    if (activation := d.choice("", "relu")) or d.flag():
        operands["Bias"] = d.weight(d.choice([width], [1, width]))
    return d.op("fc", operands, in_num_col_dims=len(rows), activation_type=activation)


@formula
def fc_made_by_lite(d):
    shape, width = d.shape(1), d.int(1, 4)
    x, weight, bias = d.input(shape), d.weight([shape[-1], width]), d.weight([width])
    operands, y, made_from = {"Input": x, "W": weight, "Bias": bias}, x @ weight + bias, {"op_type": "matmul_v2"}
    if len(shape) != 2:
        return d.op("fc", operands, np.clip(y, 0, 2), activation_type="relu6", alpha=2.0, **made_from)
    operands["Alpha"] = slope = d.weight([width])
    return d.op("fc", operands, np.where(y < 0, y * slope, y), activation_type="prelu", prelu_mode="channel")


@case
def linear(d):
    shape, width, dtype = d.shape(1), d.int(1, 4), d.dtype("float64")
    bias = d.weight([width], dtype) if d.flag() else None
    return F.linear(d.input(shape, dtype), d.weight([shape[-1], width], dtype), bias)


@case(version=3)
def linear_v2(d):
    shape, width, transposed = d.shape(1), d.int(1, 4), d.flag()
    weight = d.weight([width, shape[-1]] if transposed else [shape[-1], width])
    return paddle._C_ops.linear_v2(d.input(shape, dynamic=False), weight, d.weight([width]), transposed)


@formula
def fused_gemm_epilogue(d):
    shape, width, transposed, activation = d.shape(2), d.int(1, 4), d.flag(), d.choice("none", "relu")
    x, bias = d.input(shape), d.weight([width])
    weight = d.weight([width, shape[-1]] if transposed else [shape[-1], width])
    y = x @ (weight.T if transposed else weight) + bias
    y = np.maximum(y, 0) if activation == "relu" else y
    return d.op(
        "fused_gemm_epilogue", {"X": x, "Y": weight, "Bias": bias}, y, trans_y=transposed, activation=activation
    )


@case
def bmm(d):
    batch, rows, inner, columns = d.ints(4, 1, 4)
    return paddle.bmm(d.input([batch, rows, inner]), d.operand([batch, inner, columns]))


@case
def mv(d):
    shape, dtype = d.shape(2, 2), d.dtype("float64")
    return paddle.mv(d.input(shape, dtype, dynamic=[0]), d.operand(shape[1:], dtype, dynamic=False))


@case
def dot(d):
    shape, dtype = d.shape(1, 2), d.dtype()
    return paddle.dot(*(d.input(shape, dtype, dynamic=False) for _ in "xy"))


@case
def addmm(d):
    rows, inner, columns = d.ints(3, 1, 4)
    addend = d.operand(d.broadcastable([rows, columns]), dynamic=False)
    x, y = d.input([rows, inner], dynamic=False), d.operand([inner, columns], dynamic=False)
    return paddle.addmm(addend, x, y, d.choice(0.0, 1.0, d.real()), d.choice(1.0, d.real()))


@case(keep=4)
def einsum(d):
    equation, dtype, batch = d.choice(*EQUATIONS), d.dtype("float64"), d.shape(0, 2)
    sizes = {letter: [d.int(1, 3)] for letter in sorted(set(equation)) if letter.isalpha()}
    terms = equation.partition("->")[0].replace("...", ".").split(",")
    shapes = [[n for label in term for n in sizes.get(label) or d.broadcastable(batch)] for term in terms]
    return paddle.einsum(equation, *(d.input(shape, dtype) for shape in shapes))


@case(version=3)
def baddbmm(d):
    batch, rows, inner, columns = d.ints(4, 1, 3)
    shapes = ([d.choice(1, batch), rows, columns], [batch, rows, inner], [batch, inner, columns])
    return paddle.baddbmm(*(d.input(shape, dynamic=False) for shape in shapes), beta=d.real(), alpha=d.real())


@case
def multi_dot(d):
    sizes = d.ints(d.int(3, 5), 1, 3)
    shapes = [sizes[index : index + 2] for index in range(len(sizes) - 1)]
    shapes[0], shapes[-1] = shapes[0][d.int(0, 1) :], shapes[-1][: d.int(1, 2)]
    return paddle.linalg.multi_dot([d.input(shape, dynamic=False) for shape in shapes])


@case
def bilinear(d):
    batch, outputs, left, right = d.ints(4, 1, 3)
    x, y = (d.input([batch, width], dynamic=[0]) for width in (left, right))
    return F.bilinear(x, y, d.weight([outputs, left, right]), d.weight([1, outputs]) if d.flag() else None)


@case
def kron(d):
    dtype = d.dtype()
    return paddle.kron(d.input(d.shape(0, 3, high=3), dtype), d.operand(d.shape(0, 3, high=2), dtype))


@case
def cross(d):
    shape, dtype = d.shape(1, 3), d.dtype()
    axis = d.axis(len(shape))
    shape[axis] = 3
    return paddle.cross(*(d.input(shape, dtype, dynamic=False) for _ in "xy"), d.choice(9, axis))


@formula
def flash_attention(d):
    """Paddle has no CPU kernel for it."""
    length, shared, causal = d.int(1, 4), d.int(1, 2), d.flag()
    q, k, v = (d.input([2, length, heads, 3], dynamic=[0]) for heads in (2 * shared, shared, shared))
    mask = d.input([2, 1, length, length]) if d.flag() else None
    scores = np.einsum("bqhd,bkhd->bhqk", q, k.repeat(2, 2)) / np.sqrt(3) + (0 if mask is None else mask)
    weights = np.exp(scores) * (np.tri(length) if causal else 1)
    y = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v.repeat(2, 2))
    return d.op("flash_attn", {"q": q, "k": k, "v": v, "attn_mask": mask}, {"out": np.float32(y)}, causal=causal)
