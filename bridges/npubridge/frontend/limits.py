"""What no real model exceeds. A file that does is refused before it costs time or memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

from npubridge.errors import ModelError
from npubridge.frontend.files import File

MAX_PROGRAM_BYTES = 2**31 - 1  # protobuf's own limit
MAX_OPS = 1_000_000
MAX_NESTING = 32  # control flow within control flow
MAX_RANK = 16  # Paddle's own limit is 9
MAX_ELEMENTS = 2**40  # in one weight or input
MAX_LOD_LEVELS = 16
MAX_ARCHIVE_MEMBERS = 20_000
MAX_ARCHIVE_DEPTH = 32  # folders within folders
# Weights hardly compress. An archive may unpack to this many times its size, or to the allowance if that is more.
MAX_COMPRESSION_RATIO = 20
UNPACKED_ALLOWANCE = 256 * 2**20


def check_op_count(file: File, count: int) -> None:
    if count > MAX_OPS:
        raise ModelError(f"{file.path} has {count:,} ops, and the limit is {MAX_OPS:,}.")


def check_shape(file: File, what: str, shape: Sequence[int]) -> None:
    if len(shape) > MAX_RANK:
        raise file.damaged(f"{what} has {len(shape)} dimensions, and the limit is {MAX_RANK}")
    if math.prod(max(size, 1) for size in shape) > MAX_ELEMENTS:
        raise file.damaged(f"{what} has the shape {list(shape)}, and the limit is {MAX_ELEMENTS:,} elements")


def too_deep(file: File) -> ModelError:
    return ModelError(f"{file.path} is nested too deeply: the limit for control flow is {MAX_NESTING} levels.")
