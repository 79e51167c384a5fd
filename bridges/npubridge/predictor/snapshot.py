"""A model that no longer depends on its files."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from npubridge.errors import ModelError
from npubridge.frontend import Model, Scope
from npubridge.frontend.attributes import LazyAttributes


class _Decoded(LazyAttributes):
    """Attributes read out of their file. One that cannot be read is still an error only if it is asked for."""

    def __init__(self, attrs: Mapping[str, Any]) -> None:
        super().__init__()
        self._values: dict[str, tuple[Any, str | None]] = {}
        for name in attrs:
            try:
                self._values[name] = attrs[name], None
            except ModelError as error:
                self._values[name] = None, str(error)

    def _index(self) -> dict[str, Any]:
        return self._values

    def _decode(self, name: str, encoded: tuple[Any, str | None]) -> Any:
        value, error = encoded
        if error:
            raise ModelError(error)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        """For `digest`."""
        return dict, (self._values,)


def detached(model: Model) -> Model:
    """A copy in memory. A loaded model maps its files, and would change or crash if they were written over."""
    blocks = [
        replace(block, ops=[replace(op, attrs=_Decoded(op.attrs)) for op in block.ops])
        for block in model.program.blocks
    ]
    weights = {name: array.copy() for name, array in model.scope.variables.items()}
    for array in weights.values():
        array.flags.writeable = False
    return replace(model, program=replace(model.program, blocks=blocks), scope=Scope(weights))
