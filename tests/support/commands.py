"""Running the command line in this process."""

import contextlib
import io
from pathlib import Path
from typing import NamedTuple

from npubridge.cli import main

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "models"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def npu_bridge(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def succeeds(*arguments):
    """What the command prints."""
    outcome = npu_bridge(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


def fails(*arguments):
    """The command's error message."""
    outcome = npu_bridge(*arguments)
    assert outcome.status != 0, outcome.out
    return outcome.err
