"""Triton's entry point: serves the bundle beside this file through `npubridge.Predictor`.

`npu-bridge export-triton` copies this file unchanged, as model.py. Its settings are in serving.json.
"""

import json
from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton

import npubridge
from npubridge.errors import BridgeError


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = Path(__file__).parent
        settings = json.loads((folder / "serving.json").read_text(encoding="utf-8-sig"))
        self.predictor = npubridge.Predictor(
            folder / "bundle",
            backend=settings["backend"],
            backend_config=settings["backend_config"],
            allow_fallback=settings["allow_fallback"],
        )
        self.scalars = {spec.name for spec in self.predictor.inputs if not spec.shape}
        if self.predictor.notice:
            triton.Logger.log_info(self.predictor.notice)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._respond(request) for request in requests]

    def _respond(self, request: Any) -> Any:
        # Triton has no scalars, so they travel with the shape [1].
        feeds = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        feeds |= {name: array.reshape(()) for name, array in feeds.items() if name in self.scalars and array.size == 1}
        try:
            outputs = self.predictor.run(feeds)
        except BridgeError as error:
            return triton.InferenceResponse(output_tensors=[], error=triton.TritonError(str(error)))
        tensors = [triton.Tensor(name, array.reshape(array.shape or (1,))) for name, array in outputs.items()]
        return triton.InferenceResponse(output_tensors=tensors)
