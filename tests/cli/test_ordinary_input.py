"""Files as users have them, through the real commands."""

import shutil
import tarfile

import numpy as np
import pytest

from differential.compare import close
from support.bundles import contents
from support.commands import MODELS, fails, succeeds

DIGITS = MODELS / "digits"


def as_on_windows(file, text):
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    return file


def test_from_a_zoo_archive_in_a_read_only_folder_with_a_chinese_name(tmp_path):
    (source := tmp_path / "我的 模型").mkdir()
    with tarfile.open(source / "数字 infer.tar", "w") as archive:
        archive.add(DIGITS, "数字 infer")
    inputs = shutil.copy(DIGITS / "inputs.npz", source / "输入 1.npz")
    shape = ",".join(map(str, next(iter(np.load(inputs).values())).shape))
    before, out = contents(source), tmp_path / "输出 文件"
    source.chmod(0o555)
    succeeds("convert", source / "数字 infer.tar", "-o", out / "模型 1.onnx", "--enable_onnx_checker")
    succeeds("compile", source / "数字 infer.tar", "--target", "kirin", "--shape", shape, "-o", out / "包 1")
    succeeds("run", out / "包 1", "--inputs", inputs, "-o", out / "结果 1.npz")
    close()(list(np.load(out / "结果 1.npz").values()), list(np.load(DIGITS / "expected.npz").values()))
    assert contents(source) == before


def test_program_profile_and_partition_file_from_a_windows_editor(tmp_path):
    printed = []
    for name, write in ("plain", lambda file, text: file.write_text(text)), ("windows", as_on_windows):
        folder = shutil.copytree(DIGITS, tmp_path / name)
        write(folder / "inference.json", (DIGITS / "inference.json").read_text().replace("},{", "},\n{"))
        write(profile := folder / "mine.toml", 'extends = "kirin"\n\nname = "mine"\n')
        write(config := folder / "host.txt", "\nsoftmax\n\n")
        options = ["--target", profile, "--partition-config", config, "--shape", "1x1x28x28"]
        printed.append(succeeds("compile", folder, *options, "-o", tmp_path / "bundle"))
    assert printed[0] == printed[1] and "softmax#" in printed[0]


@pytest.mark.parametrize(
    "arrays",
    [
        {"picture": np.zeros((1, 3, 96, 96), np.float32)},
        {"image": np.zeros((1, 3, 96, 96), np.uint8)},
        {"image": np.zeros((1, 96, 96, 3), np.float32)},
    ],
    ids=["name", "dtype", "shape"],
)
def test_a_wrong_array_gives_the_expected_one(arrays, tmp_path):
    succeeds("compile", MODELS / "detector", "--target", "kirin", "-o", tmp_path / "bundle")
    others = {name: array for name, array in np.load(MODELS / "detector" / "inputs.npz").items() if name != "image"}
    np.savez(tmp_path / "in.npz", **arrays, **others)
    message = fails("run", tmp_path / "bundle", "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert all(part in message for part in ("in.npz", "'image'", "float32 [1, 3, 96, 96]"))
    assert not (tmp_path / "out.npz").exists()
