"""The manual's examples, run as a reader would: in order, in a folder that has the sample models."""

import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from support.commands import MODELS, ROOT, succeeds
from support.legacy_model import op, save_model


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


@pytest.mark.parametrize(
    "page", ["example", "commands", "python-api", "predictor", "converters", "verify", "detection"]
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, own_registry):
    shutil.copytree(MODELS, tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    examples, names = blocks(f"docs/{page}.md", "sh", "python"), {}
    assert examples
    for language, code in examples:
        if language == "python":
            exec(compile(code, page, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "npu-bridge"
            succeeds(*arguments)


@pytest.mark.parametrize("door", ["file", "entry point"])
def test_the_manuals_converter_works_from_a_file_and_from_a_package(door, tmp_path):
    (tmp_path / "my_ops.py").write_text(blocks("docs/converters.md", "python")[0][1])
    gated = op("gated_relu", {"X": "x", "Gate": "x"}, {"Out": "y"}, gain=3.0, threads=4)
    model = save_model(tmp_path / "model", [gated], {"x": ("float32", [2])}, ["y"])
    command = [sys.executable, "-m", "npubridge", "convert", model, "-o", "m.onnx"]
    if door == "file":
        command += ["--plugin", "my_ops.py"]
    else:  # `python -m` finds what is installed in the current folder
        (info := tmp_path / "my_ops-1.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-ops\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[npubridge.converters]\nmy_ops = my_ops\n")
    subprocess.run(command, cwd=tmp_path, check=True)
    (y,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": np.float32([-1, 2])})
    np.testing.assert_allclose(y, [0, 6 / (1 + np.exp(-2))], rtol=1e-6)


def test_every_link_between_pages_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
