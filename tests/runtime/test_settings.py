import pytest

from npubridge.errors import UsageError
from npubridge.runtime import parse_backend_config
from npubridge.runtime.providers import library_name


@pytest.mark.parametrize("order", [1, -1])
def test_a_backends_own_value_beats_the_global_one(order):
    config = ["qnn,threads=2", "threads=4"][::order]
    assert (parse_backend_config("qnn", config).threads, parse_backend_config("cpu", config).threads) == (2, 4)


def test_equal_settings_have_one_canonical_form():
    spellings = [
        ["qnn,version=57", "use-precompiled=false", "model-load-limit-device-0=0.5", "qnn,provider.a=b,c=d"],
        ["model-load-limit-device-0=.50", "QNN, version = sm8650", "qnn,use-precompiled=OFF", "qnn,provider.a=b,c=d"],
        {
            "qnn": {"version": 57, "provider.a": "b,c=d"},
            "use-precompiled": False,
            "model-load-limit-device-0": 0.5,
            "model-load-limit-device-1": 0.1,
            "cpu,threads": 3,
            "threads": 0,
        },
    ]
    settings = [parse_backend_config("QNNExecutionProvider", config) for config in spellings]
    assert settings[0].canonical() == settings[1].canonical() == settings[2].canonical()
    assert parse_backend_config("qnn", settings[0].canonical()) == settings[0]
    assert (settings[0].version, settings[0].load_limit, settings[0].provider_options) == (57, 0.5, {"a": "b,c=d"})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("threads", "not of the form"),
        (",threads=1", "not of the form"),
        ("thread=1", "unknown key"),
        ("version=57", "qnn,version=57"),
        ("cpu,version=1", "unknown key"),
        ("model-load-limit-device-N=1", "unknown key"),
        ("model-load-limit-device--1=1", "unknown key"),
        ("qnm,threads=1", "no backend 'qnm'"),
        ("qnn,version=9999", "SM8650"),
        ("qnn,provider.soc_model=57", "qnn,version=57"),
        ("backend-directory=", "path of a folder"),
        ("threads=99999", "at most"),
        *[(f"threads={value}", "whole number") for value in ("", "2.0", "-1", "1_0", "2x", "２")],
        *[(f"auto-complete-config={value}", "true or false") for value in ("", "maybe", "2")],
        *[(f"model-load-limit-device-3={value}", "from 0 to 1") for value in ("1.5", "-0.1", "nan", "50%", "0,5")],
    ],
)
def test_every_entry_is_parsed_strictly(entry, message):
    with pytest.raises(UsageError, match=message):
        parse_backend_config("cpu", entry)


def test_plugins_have_the_platforms_file_name(tmp_path):
    assert [library_name("acme", platform) for platform in ("linux", "darwin", "win32")] == [
        "libonnxruntime_providers_acme.so",
        "libonnxruntime_providers_acme.dylib",
        "onnxruntime_providers_acme.dll",
    ]
    config = {"backend-directory": tmp_path}
    with pytest.raises(UsageError, match="no backend 'acme'"):
        parse_backend_config("acme", config)
    (tmp_path / library_name("acme")).touch()
    assert parse_backend_config("acme", config).backend == "acme"
