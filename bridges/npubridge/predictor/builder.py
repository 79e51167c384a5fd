"""Making bundles from a model that is read once."""

import os
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from npubridge import pipeline
from npubridge.bundle import Manifest, Partition, TensorSpec, write_manifest
from npubridge.bundle.manifest import StrPath
from npubridge.frontend import Model, load
from npubridge.predictor.snapshot import detached, digest, model_digest, with_file_contents
from npubridge.version import __version__

Shapes = tuple[tuple[int, ...], ...]  # one for each input, in feed order


class Builder:
    """Without a target, a bundle is the plain converted model, with its dynamic shapes, on the host."""

    def __init__(self, model: StrPath | Model, target: Any, options: dict[str, Any]) -> None:
        self._options = dict(options)
        self._given_shapes = self._options.pop("shapes", None)
        self._model = detached(model if isinstance(model, Model) else load(model, self._options.pop("params", None)))
        self._model_digest: str | None = None
        self.target = None
        if target is not None:
            from npubridge.targets import load_target

            self.target = load_target(target)
        graph = pipeline.lower_model(self._model, shapes=self._given_shapes, **self._options)
        self.inputs = tuple(TensorSpec.of(value.name, value.dtype, value.shape) for value in graph.inputs)
        self.outputs = tuple(TensorSpec.of(name, value.dtype, value.shape) for name, value in graph.outputs.items())

    def build(self, shapes: Shapes, folder: Path) -> None:
        if self.target is not None:
            by_name = {spec.name: shape for spec, shape in zip(self.inputs, shapes, strict=True)}
            pipeline.compile(self._model, target=self.target, shapes=by_name, **self._options).save(folder)
            return
        file = folder / "host_0.onnx"
        pipeline.convert(self._model, file, shapes=self._given_shapes, **self._options)
        whole = Partition("host", file.name, extra_files=tuple(path.name for path in folder.iterdir() if path != file))
        write_manifest(folder, Manifest(target="host", inputs=self.inputs, outputs=self.outputs, partitions=(whole,)))

    def fingerprint(self, shapes: Shapes) -> str:
        """Covers everything that `build` would read now."""
        self._model_digest = self._model_digest or model_digest(self._model)
        plugins = entry_points(group="npubridge.converters")
        return digest(
            [
                __version__,
                sorted((plugin.value, plugin.dist.version if plugin.dist else "") for plugin in plugins),
                self._model_digest,
                self.target and self.target.fingerprint,
                shapes,
                with_file_contents(self._options),
                with_file_contents(os.environ.get("SUBGRAPH_PARTITION_CONFIG_FILE")),
            ]
        )
