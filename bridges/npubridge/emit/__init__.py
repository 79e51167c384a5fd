"""IR to ONNX."""

from npubridge.emit.files import save, to_onnx
from npubridge.emit.model import DEFAULT_OPSET, OPSETS, check_opset

__all__ = ["DEFAULT_OPSET", "OPSETS", "check_opset", "save", "to_onnx"]
