"""Nearest, linear and cubic interpolation."""

from npubridge.errors import ShapeError
from npubridge.ir import Builder, DType, Value
from npubridge.ir.ops.resize import Coordinates, Resize, ResizeMode, Rounding
from npubridge.lowering import Op, converter
from npubridge_converters.resampling import Axis, resample
from npubridge_converters.windows import entry

_MODES = {
    "nearest": ResizeMode.NEAREST,
    "linear": ResizeMode.LINEAR,
    "bilinear": ResizeMode.LINEAR,
    "trilinear": ResizeMode.LINEAR,
    "bicubic": ResizeMode.CUBIC,
}
_OPERANDS = "(X, OutSize, SizeTensor, Scale)"
_SIZES = ("out_d", "out_h", "out_w")


@converter(
    *(f"{method}_interp{version}" for method in _MODES for version in ("_v2", "")),
    pir=(
        *(f"{method}_interp as {method}_interp_v2{_OPERANDS}" for method in _MODES),
        *(f"legacy_{method}_interp as {method}_interp{_OPERANDS}" for method in ("nearest", "bilinear")),
    ),
    ignores=(*_SIZES, "scale", "Scale", "OutSize", "align_mode"),  # whichever are overridden
)
def interpolate(op: Op, g: Builder) -> Value:
    x = g.to_nchw(op.input("X"), op.layout)
    if not 3 <= x.rank <= 5:
        raise ShapeError(f"{x.descriptor} must have 3 to 5 dimensions")
    mode = op.choice("interp_method", _MODES, op.type.partition("_")[0])
    coordinates = _coordinates(op, mode)
    scales = None if op.has_input("SizeTensor") else _scales(op, g, x.rank - 2)
    sizes = _sizes(op, g, x, scales)
    if sizes.dims() == x.shape[2:]:
        return op.input("X")

    # The first versions use a scale only to find the sizes, and so does Paddle-Lite unless it picks the nearest.
    steps_by_scale = op.type.endswith("_v2") and (mode is ResizeMode.NEAREST or not op.is_lite)
    steps = scales if steps_by_scale and coordinates is not Coordinates.ALIGN_CORNERS else None
    axes = [
        Axis(g.dim(x, axis + 2), entry(g, sizes, axis), steps and entry(g, steps, axis), coordinates)
        for axis in range(x.rank - 2)
    ]
    rounding = Rounding.ROUND_PREFER_CEIL if coordinates is Coordinates.ALIGN_CORNERS else Rounding.FLOOR
    can_resize = x.dtype in (DType.FLOAT32, DType.FLOAT16) or (mode is ResizeMode.NEAREST and x.dtype is DType.UINT8)
    if can_resize and all(axis.resizes_to_size(g, mode) for axis in axes) and (sizes.is_const or scales is None):
        y = g.apply(Resize(mode, coordinates, rounding), x, sizes)
    elif can_resize and scales and not op.has_input("OutSize") and _resizes_by(g, scales, mode, axes):
        y = g.apply(Resize(mode, coordinates, rounding, tuple(scales.tolist())), x)
    elif can_resize and all(axis.resizes_to_size(g, mode) for axis in axes):
        y = g.apply(Resize(mode, coordinates, rounding), x, sizes)
    else:
        y = resample(g, x, mode, axes)
    return g.from_nchw(y, op.layout)


def _resizes_by(g: Builder, scales: Value, mode: ResizeMode, axes: list[Axis]) -> bool:
    return scales.is_const and all(
        axis.resizes_by_scale(g, mode, scale) for axis, scale in zip(axes, scales.tolist(), strict=True)
    )


def _coordinates(op: Op, mode: ResizeMode) -> Coordinates:
    if op.bool("align_corners", True):
        return Coordinates.ALIGN_CORNERS
    if mode is ResizeMode.NEAREST or (mode is ResizeMode.LINEAR and op.int("align_mode", 1) != 0):
        return Coordinates.ASYMMETRIC
    # Before Paddle 3, an output of one pixel is taken from the input's start instead of its middle.
    return Coordinates.HALF_PIXEL if op.is_pir or op.is_lite else Coordinates.PYTORCH_HALF_PIXEL


def _scales(op: Op, g: Builder, rank: int) -> Value | None:
    """A factor for each spatial axis, if the op has any. Paddle 3 keeps its attribute in double precision."""
    if op.has_input("Scale"):
        scales = g.reshape(op.input("Scale"), [-1])
    elif (factors := op.floats("scale", [])) and min(factors) > 0:
        scales = g.const(factors, DType.FLOAT32)
    else:
        return None
    scales = g.cast(scales, DType.FLOAT64 if op.is_pir else DType.FLOAT32) if op.has_input("Scale") else scales
    if op.is_pir and not op.has_input("Scale"):
        scales = g.const(factors, DType.FLOAT64)
    return g.expand(g.slice(scales, [0], [0], [rank]), [rank])


def _sizes(op: Op, g: Builder, x: Value, scales: Value | None) -> Value:
    if op.has_input("SizeTensor") or op.has_input("OutSize"):
        sizes = op.vector("SizeTensor" if op.has_input("SizeTensor") else "OutSize")
    elif scales is not None:
        sizes = g.cast(g.mul(g.cast(g.shape_of(x, 2), scales.dtype), scales), DType.INT64)
    else:
        sizes = g.vector([op.int(name) for name in _SIZES[5 - x.rank :]])
    known = sizes.dims()
    if len(known) != x.rank - 2 or any(isinstance(size, int) and size < 1 for size in known):
        raise ShapeError(f"{x.descriptor} needs a positive output size for each spatial axis")
    return sizes
