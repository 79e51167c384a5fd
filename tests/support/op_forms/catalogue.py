import itertools

import numpy as np

from npubridge.ir import DType, Value
from support.ir_graphs import GraphBuilder, random_array

IMAGE = (1, 8, 12, 16)
SHAPES = [(), (24,), (6, 8), (2, 6, 8), IMAGE, (2, 3, 4, 6), (2, 3, 4, 5, 6), (2, 3, 2, 3, 4, 2)]
DTYPES = [DType(name) for name in ("float16", "float64", "int32", "int64", "int8", "uint8", "bool")]
FORMS = {}


class FormBuilder(GraphBuilder):
    def __init__(self):
        super().__init__()
        self.feeds = {}

    def fed(self, array, exact=False):
        """An input that will hold `array`, rounded so that half precision holds it too, unless `exact`."""
        array = np.asarray(array)
        array = array.astype(np.float16).astype(array.dtype) if array.dtype.kind == "f" and not exact else array
        value = self.input(array.shape, DType.from_numpy(array.dtype))
        self.feeds[value.name] = array
        return value

    def x(self, shape=IMAGE, dtype=DType.FLOAT32):
        return self.fed(random_array(self.rng, shape, dtype))

    def between(self, low, high, shape=IMAGE, dtype=DType.FLOAT32):
        draw = self.rng.uniform if dtype.is_float else self.rng.integers
        return self.fed(np.asarray(draw(low, high, shape), dtype.numpy))

    def operand(self, shape, constant):
        return self.weight(*shape) if constant else self.x(shape)


def forms(*, vary=None, **axes):
    """Register the function for each combination of `axes`, and for each of `vary`: changes to its defaults."""

    def register(build):
        for values in itertools.product(*axes.values()):
            for change in vary or [{}]:
                arguments = dict(zip(axes, values, strict=True)) | change
                words = [f"{key}={getattr(value, 'name', value)}".replace(" ", "") for key, value in arguments.items()]
                FORMS[" ".join([build.__name__.rstrip("_"), *words]).lower()] = build, arguments
        return build

    return register


def each(**choices):
    """For `vary`: one argument changed at a time."""
    return [{key: value} for key, values in choices.items() for value in values]


def build_form(name):
    """The form's graph, and its inputs by name."""
    build, arguments = FORMS[name]
    g = FormBuilder()
    g.paddle_op("probe")
    outputs = build(g, **arguments)
    return g.graph(*([outputs] if isinstance(outputs, Value) else outputs)), g.feeds
