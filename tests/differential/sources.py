"""Where draws come from: a worker process for each Paddle version, and this process for formulas."""

import json
import os
import subprocess
from pathlib import Path

from differential.draws import Discarded
from differential.harness import FORMULA

VARIABLES = {"paddle2": "NPUBRIDGE_PADDLE2_PYTHON", "paddle3": "NPUBRIDGE_PADDLE3_PYTHON"}
WORKER_ENVIRONMENT = {
    "PYTHONPATH": str(Path(__file__).parents[1]),
    "PYTHONHASHSEED": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "FLAGS_use_mkldnn": "0",
    "FLAGS_use_onednn": "0",
    "FLAGS_pir_apply_inplace_pass": "0",
    "FLAGS_new_executor_serial_run": "1",
}


def is_available(source):
    return source == FORMULA or bool(os.environ.get(VARIABLES[source]))


class Sources:
    """Starts each worker when it is first needed. With `verbose`, Paddle's messages and tracebacks are shown."""

    def __init__(self, verbose=False):
        self._workers, self._verbose = {}, verbose

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers.values():
            worker.communicate()

    def make(self, case, source, key, folder):
        """Write a draw into `folder`, or raise Discarded."""
        if source == FORMULA:
            from differential.formula_draws import FormulaDraw

            FormulaDraw.make(case, key, folder)
            return
        worker = self._worker(source)
        print(json.dumps([case.name, key, str(folder)]), file=worker.stdin, flush=True)
        reply = worker.stdout.readline()
        if not reply:
            raise RuntimeError(f"{VARIABLES[source]} must name a Python with paddlepaddle and hypothesis; try -v.")
        if reason := json.loads(reply):
            raise Discarded(reason)

    def _worker(self, source):
        if source not in self._workers:
            self._workers[source] = subprocess.Popen(
                [os.environ[VARIABLES[source]], "-m", "differential.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if self._verbose else subprocess.DEVNULL,
                env=os.environ | WORKER_ENVIRONMENT,
                text=True,
            )
        return self._workers[source]
