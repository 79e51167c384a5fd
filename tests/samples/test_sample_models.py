from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import npubridge
from differential.compare import close

MODELS = Path(__file__).parents[2] / "models"


@pytest.mark.parametrize("name", ["digits", "detector", "text_line"])
def test_a_converted_sample_gives_paddles_outputs(name, tmp_path):
    feeds, expected = (dict(np.load(MODELS / name / file)) for file in ("inputs.npz", "expected.npz"))
    npubridge.convert(MODELS / name, tmp_path / "model.onnx")
    got = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(list(expected), feeds)
    close()(got, list(expected.values()))
