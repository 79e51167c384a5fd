import numpy as np
import onnx
import pytest

from npubridge.emit import schema

TENSOR = onnx.numpy_helper.from_array(np.float32([1]))


@pytest.mark.parametrize(
    "value", [0, -3, 0.0, 1.5, "", "边", (0, -1), [0.5], ["a"], [1, 0.5], np.int64(2), True, TENSOR]
)
def test_an_attribute_is_written_as_onnx_writes_it(value):
    node = schema.Graph().node.add()
    schema.add_attribute(node, "a", value)
    assert list(onnx.NodeProto.FromString(node.SerializeToString()).attribute) == [
        onnx.helper.make_attribute("a", value)
    ]
