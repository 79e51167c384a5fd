"""Measuring a whole process. Linux only."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

Command = list[str | Path]
NPU_BRIDGE = Path(sys.executable).with_name("npu-bridge")

# A child's peak memory starts at its parent's, so the parent is this small process rather than the benchmark.
# The kernel keeps no peak of the heap, so that is sampled.
_LAUNCHER = """
import os, select, sys, time
start, heap = time.perf_counter(), 0
quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
ended = os.pidfd_open(child)
while not select.select([ended], [], [], 0.01)[0]:
    with open(f"/proc/{child}/status") as lines:
        heap = max([heap, *(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))])
_, status, usage = os.wait4(child, 0)
print(status, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, heap / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float  # the peak of resident memory, mapped files included
    heap_mebibytes: float


class Tool(NamedTuple):
    command: Command
    output: Path


def _remove_earlier(output: Path) -> None:
    """So that no tool pays for freeing its last result. Some write several files with one stem."""
    if output.is_dir():
        shutil.rmtree(output)
    for file in [file for file in output.parent.iterdir() if file.stem == output.stem]:
        file.unlink()


def launch(tool: Tool) -> Cost | None:
    """What the whole process took; None if it failed."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    _remove_earlier(tool.output)
    command: Command = [sys.executable, "-S", "-c", _LAUNCHER, *tool.command]
    status, *cost = subprocess.check_output(command, env=environment, cwd=tool.output.parent).split()
    return Cost(*map(float, cost)) if int(status) == 0 and tool.output.exists() else None
