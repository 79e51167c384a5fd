"""Padding."""

import numpy as np

from differential.harness import F, case, formula
from differential.images import LAYOUTS, image


@case
def pad_every_axis(d):
    shape, dtype = d.shape(1), d.dtype()
    return F.pad(d.input(shape, dtype), d.ints(2 * len(shape), 0, 2), value=d.choice(0.0, -2.0, 1.5))


@case(keep=6)
def pad_spatial_axes(d):
    rank, mode = d.int(1, 3), d.choice("constant", "reflect", "replicate", "circular")
    layout = d.choice(*LAYOUTS[rank])
    x = image(d, 2, d.ints(rank, 3, 4), layout, d.dtype())
    amounts = d.ints(2 * rank, d.choice(0, 0, -1), 2 if mode == "reflect" else 5)
    return F.pad(x, d.maybe_tensor(amounts, items=False), mode, d.choice(0.0, 1.5), layout)


@formula
def pad2d(d):
    layout, amounts, mode = d.choice(*LAYOUTS[2]), d.ints(4, 0, 2), d.choice("constant", "reflect", "edge")
    x, by_tensor = image(d, 2, d.ints(2, 3, 4), layout), d.flag()
    widths = [(0, 0), amounts[:2], amounts[2:]]
    widths.insert(1 if layout == "NCHW" else 3, (0, 0))
    y = np.pad(x, widths, mode, **({"constant_values": 1.5} if mode == "constant" else {}))
    inputs = {"X": x, "Paddings": d.operand(np.array(amounts, "int32"), dynamic=False) if by_tensor else None}
    return d.op(
        "pad2d", inputs, y, paddings=[0] * 4 if by_tensor else amounts, mode=mode, pad_value=1.5, data_format=layout
    )
