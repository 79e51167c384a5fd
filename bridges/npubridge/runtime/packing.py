"""Between the 4-D descriptors at an NPU's boundary and the shapes that consumers declare."""

from npubridge.bundle import TensorSpec
from npubridge.ir.dtypes import Array
from npubridge.ir.shapes import without_ones


def repack(array: Array, spec: TensorSpec) -> Array:
    """A view of `array` in the shape of `spec`, if they differ only by dimensions of size 1; else `array`."""
    shape = array.shape
    if shape == spec.shape:
        return array
    if spec.is_static:
        return array.reshape(spec.shape) if without_ones(shape) == without_ones(spec.shape) else array
    # Dynamic dimensions may be 1 themselves, so sizes cannot tell which were added. Packing adds leading ones.
    if not (extra := len(shape) - len(spec.shape)):
        return array
    unpacked = shape[extra:] if extra > 0 else (1,) * -extra + shape
    return (
        array.reshape(unpacked) if without_ones(shape) == without_ones(unpacked) and spec.accepts(unpacked) else array
    )
