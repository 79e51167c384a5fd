import json

import pytest

from npubridge.errors import UsageError
from npubridge.serving import export_triton
from support.bundles import contents, spec, write_bundle, write_split_bundle

USERS_CONFIG = ["auto-complete-config=false"]


@pytest.fixture
def bundle(tmp_path):
    return write_split_bundle(tmp_path / "my model")


def test_the_repository_holds_the_bundle_its_settings_and_a_config(bundle, tmp_path):
    model = export_triton(bundle, tmp_path / "repo", backend="qnn", backend_config={"qnn,version": "SM8750"})
    assert model == tmp_path / "repo" / "my_model"
    assert contents(model / "1" / "bundle") == contents(bundle)
    settings = json.loads((model / "1" / "serving.json").read_text())
    assert (settings["backend"], settings["backend_config"]) == ("qnn", ["qnn,version=69"])
    config = " ".join((model / "config.pbtxt").read_text().split())
    assert 'input { name: "x" data_type: TYPE_FP32 dims: [2, 3] }' in config
    assert 'output { name: "where" data_type: TYPE_INT64 dims: [2, -1] }' in config


def test_names_stay_text(tmp_path):
    tensor = spec('a" }\nbackend: "é\\', 1)
    model = export_triton(write_bundle(tmp_path / "b", [tensor], [tensor], []), tmp_path / "repo")
    assert r'name: "a\" }\nbackend: \"\303\251\\"' in (model / "config.pbtxt").read_text()


@pytest.mark.parametrize("name", ["../up", "a b", "$(x)", ".hidden", "模型", ""])
def test_a_name_that_triton_cannot_take_is_refused(bundle, tmp_path, name):
    with pytest.raises(UsageError, match="cannot name a Triton model"):
        export_triton(bundle, tmp_path / "repo", name=name)


def test_an_earlier_export_is_replaced_and_other_models_stay(bundle, tmp_path):
    other = export_triton(bundle, tmp_path / "repo", name="other")
    before = contents(other)
    (export_triton(bundle, tmp_path / "repo") / "1" / "__pycache__").mkdir()
    model = export_triton(write_split_bundle(bundle, 3.0), tmp_path / "repo")
    assert contents(model / "1" / "bundle") == contents(bundle) and contents(other) == before


def test_the_config_can_be_left_to_the_user(bundle, tmp_path):
    config = export_triton(bundle, tmp_path / "repo", backend_config=USERS_CONFIG) / "config.pbtxt"
    assert "dims" not in config.read_text()
    config.write_text("mine")
    export_triton(bundle, tmp_path / "repo", backend_config=USERS_CONFIG)
    with pytest.raises(UsageError, match="auto-complete-config=false"):
        export_triton(bundle, tmp_path / "repo")
    assert config.read_text() == "mine"


@pytest.mark.parametrize("file", ["labels.txt", "2/model.py", "1/model.py", "1/bundle/notes"])
def test_the_users_own_files_are_never_lost(bundle, tmp_path, file):
    model = export_triton(bundle, tmp_path / "repo")
    (model / file).parent.mkdir(exist_ok=True)
    (model / file).write_text("mine")
    with pytest.raises(UsageError, match="is not replaced"):
        export_triton(bundle, tmp_path / "repo")
    assert (model / file).read_text() == "mine"
