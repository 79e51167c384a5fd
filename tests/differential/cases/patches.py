"""Cutting an image into patches, and putting patches or pooled maxima back."""

from differential.harness import F, case
from differential.images import image


def _window(d):
    paddings = d.ints(d.choice(2, 4), 0, 2)
    return {
        "kernel_sizes": d.ints(2, 1, 3),
        "strides": d.ints(2, 1, 3),
        "dilations": d.ints(2, 1, 2),
        "paddings": paddings,
    }


@case
def unfold(d):
    return F.unfold(image(d, 2, d.ints(2, 4, 7), dtype=d.dtype("float64")), **_window(d))


@case
def fold(d):
    sizes, window = d.ints(2, 5, 7), _window(d) | {"paddings": d.ints(2, 0, 2)}
    return F.fold(F.unfold(d.input([d.int(1, 2), 2, *sizes], dynamic=False), **window), sizes, **window)


@case(keep=3)
def unpool(d):
    rank, kernel, stride = d.int(2, 3), d.int(2, 3), d.int(1, 3)
    sizes = d.ints(rank, 3, 6)
    y, mask = getattr(F, f"max_pool{rank}d")(d.input([2, 2, *sizes], dynamic=[0]), kernel, stride, return_mask=True)
    return getattr(F, f"max_unpool{rank}d")(y, mask, kernel, stride, output_size=sizes)


@case
def unfold_with_an_overhanging_kernel(d):
    return F.unfold(image(d, 2, d.ints(2, 2, 5)), kernel_sizes=3, strides=d.ints(2, 2, 3))
