"""What no real model exceeds. A file that does is refused before it costs time or memory."""

MAX_PROGRAM_BYTES = 2**31 - 1  # protobuf's own limit
MAX_NESTING = 32  # control flow within control flow
MAX_RANK = 16  # Paddle's own limit is 9
MAX_ELEMENTS = 2**40  # in one weight
MAX_LOD_LEVELS = 16
MAX_ARCHIVE_MEMBERS = 20_000
MAX_ARCHIVE_DEPTH = 32  # folders within folders
# Weights hardly compress. An archive may unpack to this many times its size, or to the allowance if that is more.
MAX_COMPRESSION_RATIO = 20
UNPACKED_ALLOWANCE = 256 * 2**20
