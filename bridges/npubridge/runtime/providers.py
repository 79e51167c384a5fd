"""Finding ONNX Runtime's execution providers, built in or plugged in, by their backend names."""

import sys
import threading
from pathlib import Path
from typing import Any

from npubridge.errors import BackendError
from npubridge.runtime.ort import cause_of, ort

_registration = threading.Lock()
_plugins: dict[str, tuple[Path, list[Any]]] = {}  # ONNX Runtime takes each library once in a process


def backend_name(provider: str) -> str:
    """`CUDAExecutionProvider`, `CUDA` and `cuda` are all the backend `cuda`."""
    return provider.strip().lower().removesuffix("executionprovider")


def known_providers() -> dict[str, str]:
    """Providers by backend name: all that ONNX Runtime knows, installed or not, and any registered plugin."""
    providers = [*ort.get_all_providers(), *(device.ep_name for device in ort.get_ep_devices())]
    return {backend_name(provider): provider for provider in providers}


def library_name(backend: str, platform: str = sys.platform) -> str:
    prefix, suffix = {"win32": ("", "dll"), "darwin": ("lib", "dylib")}.get(platform, ("lib", "so"))
    return f"{prefix}onnxruntime_providers_{backend}.{suffix}"


def registered_devices(backend: str) -> list[Any]:
    """The devices of a plugin that is loaded already, by us or by the application."""
    return [
        device
        for device in ort.get_ep_devices()
        if backend_name(device.ep_name) == backend and "library_path" in device.ep_metadata
    ]


def load_plugin(backend: str, library: Path) -> list[Any]:
    """Load a provider library, once, and list its devices."""
    if not library.is_file():
        raise BackendError(f"the {backend} backend needs {library}, which does not exist. Check backend-directory.")
    with _registration:
        if backend not in _plugins:
            if devices := registered_devices(backend):
                _plugins[backend] = Path(devices[0].ep_metadata["library_path"]), devices
            else:
                _plugins[backend] = library, _register(backend, library)
    loaded, devices = _plugins[backend]
    if loaded.resolve() != library.resolve():
        raise BackendError(f"this process has loaded the {backend} backend from {loaded}. Use another for {library}.")
    if not devices:
        raise BackendError(f"the {backend} backend ({library}) finds no device on this machine. Check its driver.")
    return devices


def _register(backend: str, library: Path) -> list[Any]:
    earlier = {device.ep_name for device in ort.get_ep_devices()}
    try:
        ort.register_execution_provider_library(known_providers().get(backend, backend), str(library.absolute()))
    except Exception as error:
        raise BackendError(f"cannot load {library} as an ONNX Runtime plugin: {cause_of(error)}.") from error
    return [device for device in ort.get_ep_devices() if device.ep_name not in earlier]
