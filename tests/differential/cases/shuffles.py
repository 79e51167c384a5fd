"""Ops that move an image's elements between its channels, its pixels and its frames."""

from differential.harness import F, case, formula
from differential.images import LAYOUTS, image


@case
def channel_shuffle(d):
    layout, groups = d.choice(*LAYOUTS[2]), d.int(1, 3)
    return F.channel_shuffle(image(d, groups * d.int(1, 3), d.ints(2, 1, 3), layout), groups, layout)


@formula
def shuffle_channel(d):
    groups = d.int(1, 3)
    x = image(d, 6, d.ints(2, 1, 3))
    order = [channel % groups * (6 // groups) + channel // groups for channel in range(6)]
    return d.op("shuffle_channel", {"X": x}, x[:, order], group=groups)


@case
def pixel_shuffle(d):
    layout, block = d.choice(*LAYOUTS[2]), d.int(1, 3)
    x = image(d, block**2 * d.int(1, 2), d.ints(2, 1, 3), layout, d.dtype("float64"))
    return F.pixel_shuffle(x, block, layout)


@case
def pixel_unshuffle(d):
    layout, block = d.choice(*LAYOUTS[2]), d.int(1, 3)
    return F.pixel_unshuffle(image(d, d.int(1, 3), [block * n for n in d.ints(2, 1, 3)], layout), block, layout)


@formula
def space_to_depth(d):
    x = image(d, 4 * d.int(1, 2), [2 * n for n in d.ints(2, 1, 2)])
    batch, channels, height, width = x.shape
    spread = x.reshape(batch, 2, 2, channels // 4, height, width).transpose(0, 3, 4, 1, 5, 2)
    return d.op("space_to_depth", {"X": x}, spread.reshape(batch, channels * 4, height // 2, width // 2), blocksize=2)


@case
def temporal_shift(d):
    layout, frames = d.choice(*LAYOUTS[2]), d.int(1, 3)
    x = image(d, d.int(1, 10), d.ints(2, 1, 2), layout, batch=frames * d.int(1, 2))
    return F.temporal_shift(x, frames, d.choice(0.1, 0.125, 0.25, 0.3, 0.35, 0.45), data_format=layout)


@case
def maxout(d):
    layout, groups = d.choice(*LAYOUTS[2]), d.int(2, 3)
    x = image(d, groups * d.int(1, 3), d.ints(2, 1, 3), layout)
    return F.maxout(x, groups, 1 if layout == "NCHW" else d.choice(3, -1))
