"""Mathematical functions of each element, and casts."""

import numpy as np

from differential.harness import case, formula, paddle

DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")


def each_close(got, expected):
    """Element by element, so that results near 0 count, and float64 is held to more than float32's digits."""
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(
            ours, theirs, rtol=1e-12 if theirs.dtype == np.float64 else 1e-5, atol=1e-30, strict=True
        )


def function(name, low=-4, high=4, special=(0, 1e-7, -1e-7, np.inf, -np.inf, np.nan)):
    def build(d):
        dtype = d.dtype("float64", "float64", "float64", d.choice("int32", "int64"))
        return getattr(paddle, name)(d.input(d.shape(), dtype, low, high, special=special if "float" in dtype else ()))

    case(build, name=name, compare=each_close, keep=1)


for anywhere in "abs exp expm1 square reciprocal sign erf sin cos tan atan sinh cosh asinh".split():  # noqa: SIM905
    function(anywhere)
for positive in ("log", "log2", "log10", "log1p", "rsqrt", "acosh"):
    function(positive, 0, 20)
function("sqrt", 0, 20, special=(0, -1, np.nan))  # for infinity, Paddle 3 gives NaN only in its vectorised loop
for within_one in ("asin", "acos", "atanh"):
    function(within_one, -1, 1)
for rounding in ("floor", "ceil", "round", "trunc"):
    function(rounding, special=(0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, 8388609, np.inf, np.nan))
for test in ("isnan", "isinf", "isfinite"):
    function(test)


@case
def floor_of_exact_logarithm(d):
    exponents = d.array(d.shape(), "int32", 0, 9)
    twos, tens = (d.input(np.float32(base**exponents)) for base in (2, 10))
    return paddle.floor(paddle.log2(twos)), paddle.floor(paddle.log10(tens))


@case(version=3)
def round_to_decimals(d):
    return paddle.round(d.input(d.shape(), d.dtype("float64"), -300, 300), d.int(-2, 2))


@case
def cast(d):
    source, middle, target = (d.choice(*DTYPES) for _ in range(3))
    low = 0 if {"bool", "uint8"} & {source, middle, target} else -3
    return paddle.cast(paddle.cast(d.input(d.shape(), source, low, 1 if source == "bool" else 3), middle), target)


@case
def logit(d):
    return paddle.logit(d.input(d.shape(), d.dtype("float64"), -0.2, 1.2, special=[0, 1]), d.choice(None, 1e-3, 0.2))


@case(version=3, keep=1)
def rint(d):
    return paddle._C_ops.rint(d.input(d.shape(), d.dtype("float64"), special=[0.5, -1.5, 2.5]))


@case(keep=1)
def conjugate_of_real_numbers(d):
    return paddle.conj(d.input(d.shape(), d.dtype()))


@formula
def negative(d):
    x = d.input(d.shape())
    return d.op("negative", {"X": x}, -x)
