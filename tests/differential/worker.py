"""Runs in Paddle's interpreter: reads one JSON request a line, writes that draw's folder, and replies."""

import json
import os
import re
import signal
import sys
import traceback
import warnings

from differential.harness import CASE_FOLDER, find_case
from differential.paddle_draws import PaddleDraw

CASES = str(CASE_FOLDER)
SECONDS_PER_DRAW, SECONDS_PER_EXPORT = 15, 60  # Paddle hangs on a few draws


def why_discarded(error):
    """One line: where in the case it was raised, and the message without Paddle's C++ and Python stacks."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(CASES)]
    message = str(error).rpartition("Error Message Summary:")[2]
    message = re.split(r"\n\s*\n(?=\s*\(?[A-Z]\w+(?:Error|\)))", message)[-1]
    place = f"line {frames[-1].lineno}: " if frames else ""
    return f"{place}{type(error).__name__}: {' '.join(message.strip('-' + os.linesep).split())[:240]}"


def serve(replies):
    for line in sys.stdin:
        name, key, folder = json.loads(line)
        try:
            case = find_case(name)
            signal.alarm(SECONDS_PER_EXPORT if case.dygraph else SECONDS_PER_DRAW)
            PaddleDraw.make(case, key, folder)
            reason = None
        except Exception as error:
            traceback.print_exc()
            reason = why_discarded(error)
        signal.alarm(0)
        print(json.dumps(reason), file=replies, flush=True)


def main():
    warnings.simplefilter("ignore")
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Paddle prints.
    # A child does the work, so that a kernel that aborts costs a fork and not another import of Paddle.
    while True:
        if os.fork() == 0:
            serve(replies)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.wait()[1])
        if status == 0:
            os._exit(0)
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        print(json.dumps(f"Paddle died: {cause}"), file=replies, flush=True)


if __name__ == "__main__":
    main()
