"""IR to ONNX."""

from npubridge.emit.files import check_file, save, temporary_file, to_onnx
from npubridge.emit.model import DEFAULT_OPSET, OPSETS, check_opset

__all__ = ["DEFAULT_OPSET", "OPSETS", "check_file", "check_opset", "save", "temporary_file", "to_onnx"]
