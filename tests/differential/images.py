"""Drawing the inputs of ops on images, volumes and sequences."""

LAYOUTS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def image(d, channels, sizes, layout="NCHW", dtype="float32", batch=None, **options):
    """An input in `layout`. Any size but that of its channels may be dynamic."""
    batch, rank = batch or d.int(1, 2), len(sizes) + 2
    if layout.endswith("C"):
        return d.input([batch, *sizes, channels], dtype, dynamic=range(rank - 1), **options)
    return d.input([batch, channels, *sizes], dtype, dynamic=[0, *range(2, rank)], **options)


def some_channels(d):
    """ONNX Runtime has other kernels for channels that fill its vectors."""
    return 16 if d.chance(0.25) else d.int(1, 2)


def padding(d, rank, most=2):
    """In each form that convolutions and pooling take."""
    return d.choice(d.ints(rank, 0, most), d.ints(2 * rank, 0, most), 0, "SAME", "VALID")
