"""Digests of what goes into a build."""

import hashlib
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from npubridge.errors import UsageError
from npubridge.frontend import Model


def model_digest(model: Model) -> str:
    """Of a detached model's program and weights, wherever they came from."""
    return digest([model.program, sorted(model.scope.variables.items())])


def digest(value: object) -> str:
    """Unambiguous, and the same in every process. Pickle only spells the value out: nothing is ever loaded."""
    hasher = hashlib.sha256()
    pickler = pickle.Pickler(SimpleNamespace(write=hasher.update), protocol=5)
    pickler.fast = True  # otherwise the bytes depend on which equal objects happen to be one object
    pickler.dump(value)
    return hasher.hexdigest()


def with_file_contents(option: Any) -> object:
    """A compile option as plain data, in which a path brings along the digest of what it names."""
    if isinstance(option, str | os.PathLike):
        try:
            return os.fspath(option), content_digest(Path(option)) if option else None
        except (OSError, ValueError):  # not a path; or if it should be one, the compiler will say so
            return os.fspath(option), None
    if isinstance(option, Mapping):
        return sorted((str(key), with_file_contents(value)) for key, value in option.items())
    if isinstance(option, list | tuple):
        return [with_file_contents(item) for item in option]
    if isinstance(option, set | frozenset):
        return [with_file_contents(item) for item in sorted(option)]
    if option is None or isinstance(option, int | float | np.ndarray | np.generic):
        return option
    raise UsageError(f"cache_dir cannot tell when an option like {option!r} changes. Pass plain data, or a path.")


def content_digest(path: Path) -> str:
    """Of a file, or of the files in a folder."""
    if path.is_dir():
        return digest([(file.name, content_digest(file)) for file in sorted(path.iterdir()) if file.is_file()])
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
