"""Serving a bundle on NVIDIA Triton's Python backend."""

from npubridge.serving.export import export_triton

__all__ = ["export_triton"]
