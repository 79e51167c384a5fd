"""Comparisons of our outputs with the expected ones. Each takes two lists of arrays and raises AssertionError."""

import numpy as np

SMALLEST_SCALE = 1e-2  # Outputs that are all but zero are rounding noise, which no relative limit fits.
KOLMOGOROV_LIMIT = 2.7  # Two samples of one distribution exceed this about once in a million.


def require(condition, message):
    if not condition:
        raise AssertionError(message)


def same_shapes(got, expected):
    """The same number of outputs, with the same dtypes and shapes."""
    require(len(got) == len(expected), f"{len(got)} outputs, expected {len(expected)}")
    for index, (a, b) in enumerate(zip(got, expected, strict=True)):
        require(
            (a.dtype, a.shape) == (b.dtype, b.shape),
            f"output {index} is {a.dtype}{list(a.shape)}, expected {b.dtype}{list(b.shape)}",
        )


def close(tolerance=1e-4):
    """Integers, NaNs and infinities are equal; other floats are within `tolerance` of the output's largest value."""

    def compare(got, expected):
        same_shapes(got, expected)
        for index, (a, b) in enumerate(zip(got, expected, strict=True)):
            differs = ~_agree(a, b, tolerance)
            if differs.any():
                first = tuple(np.argwhere(differs)[0].tolist())
                raise AssertionError(
                    f"output {index}: {differs.sum()} of {b.size} values differ; "
                    f"at {list(first)} got {a[first]}, expected {b[first]}"
                )

    return compare


def _agree(got, expected, tolerance):
    if expected.dtype.kind != "f":
        return np.equal(got, expected)
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=SMALLEST_SCALE)
    return np.isclose(got, expected, rtol=0, atol=tolerance * scale, equal_nan=True)


def same_distribution(got, expected):
    """For random ops: the two-sample Kolmogorov-Smirnov test. It needs about 1,000 values to tell much."""
    same_shapes(got, expected)
    for index, (a, b) in enumerate(zip(got, expected, strict=True)):
        a, b = np.sort(a, axis=None), np.sort(b, axis=None)
        points = np.concatenate([a, b])
        gap = np.abs(np.searchsorted(a, points, "right") - np.searchsorted(b, points, "right")).max(initial=0)
        if gap > KOLMOGOROV_LIMIT * np.sqrt(2 * b.size):
            raise AssertionError(
                f"output {index} has another distribution: mean {a.mean():.3g} and deviation {a.std():.3g}, "
                f"expected {b.mean():.3g} and {b.std():.3g}"
            )
