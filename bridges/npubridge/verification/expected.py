"""What Paddle computes, from the user's file."""

from __future__ import annotations

from collections.abc import Collection

from npubridge.errors import UsageError
from npubridge.ir import Array
from npubridge.verification.store import Tensors


def name_expected(arrays: Tensors, outputs: list[str], tensors: Collection[str], source: str) -> dict[str, Array]:
    """The user's arrays under stable names. A key names a tensor, or is an output's position: `0` or `arr_0`."""
    positions = {key: name for index, name in enumerate(outputs) for key in (str(index), f"arr_{index}")}
    named = {}
    for key, array in arrays.items():
        if (name := key if key in outputs or key in tensors else positions.get(key)) is None:
            raise UsageError(
                f"{source} holds {key!r}, which the model does not compute. Save the outputs by name "
                f"({', '.join(map(repr, outputs))}) or by position (0, 1, ...)."
            )
        named[name] = array.astype(array.dtype.newbyteorder("="), copy=False)
    if missing := [name for name in outputs if name not in named]:
        raise UsageError(f"{source} lacks the output {missing[0]!r}. Add it, or leave it out with --outputs.")
    return named
