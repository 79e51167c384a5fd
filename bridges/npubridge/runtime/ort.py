"""The one place that imports ONNX Runtime, so that its telemetry is off unless the user asks for it."""

import os
import re

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as ort

__all__ = ["cause_of", "ort"]

if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
    ort.disable_telemetry_events()  # the variable comes too late if the application imported ONNX Runtime first


def cause_of(error: Exception) -> str:
    """ONNX Runtime's message as one line, without its status code."""
    return " ".join(re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error)).split()).rstrip(".")
