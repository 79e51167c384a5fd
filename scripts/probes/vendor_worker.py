"""Gives ONNX files to a vendor's compiler and simulator. It imports nothing of npubridge, so any Python can run it.

    vendor_worker.py qnn SOC | rknn PLATFORM

Each line of input is a job, {"model": FILE.onnx, "inputs": FILE.npz or null, "outputs": FILE.npz}, and gets one line
in reply: {"error": text or null, "on_cpu": [op, ...]}. A job has a process of its own, because compilers crash.
"""

import json
import os
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
from rknn_log import cpu_layers

SECONDS_PER_JOB = 600


def run_qnn(soc, model, feeds):
    import onnxruntime as ort
    import onnxruntime_qnn as qnn

    ort.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == qnn.get_ep_name()]
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings = {"backend_type": "htp", "soc_model": soc, "offload_graph_io_quantization": "0"}
    options.add_provider_for_devices(devices, settings)
    session = ort.InferenceSession(model, options, enable_fallback=False)
    elsewhere = [part for part in session.get_provider_graph_assignment_info() if part.ep_name != qnn.get_ep_name()]
    on_cpu = [node.op_type for part in elsewhere for node in part.get_nodes()]
    return on_cpu, session.run(None, feeds) if feeds and not on_cpu else []


def run_rknn(platform, model, feeds):
    from rknn.api import RKNN

    rknn = RKNN(verbose=True)
    rknn.config(target_platform=platform)
    if rknn.load_onnx(model) or rknn.build(do_quantization=False) or rknn.export_rknn("model.rknn"):
        raise RuntimeError("the build failed")
    sys.stdout.flush()
    on_cpu = cpu_layers(Path("log").read_text(errors="replace"))
    if not feeds or on_cpu:
        return on_cpu, []
    rknn.init_runtime()
    return on_cpu, rknn.inference(list(feeds.values()), data_format=["nchw"] * len(feeds))


def attempt(run, device, job):
    """In a child, whose working folder is a scratch one."""
    with Path("log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    signal.alarm(SECONDS_PER_JOB)
    try:
        on_cpu, outputs = run(device, job["model"], dict(np.load(job["inputs"])) if job["inputs"] else None)
        np.savez(job["outputs"], *outputs)
        return {"error": None, "on_cpu": on_cpu}
    except Exception as error:
        lines = str(error).strip().splitlines() or [repr(error)]
        return {"error": lines[-1][-200:], "on_cpu": []}


def main():
    vendor, device = sys.argv[1:]
    run = run_qnn if vendor == "qnn" else run_rknn
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for module in ("onnxruntime", "onnxruntime_qnn") if vendor == "qnn" else ("rknn.api", "torch", "onnxruntime"):
        __import__(module)  # once, for all children
    for line in sys.stdin:
        with tempfile.TemporaryDirectory() as scratch:
            reply = Path(scratch, "reply")
            if not os.fork():
                try:
                    os.chdir(scratch)
                    reply.write_text(json.dumps(attempt(run, device, json.loads(line))))
                finally:
                    os._exit(0)
            status = os.waitstatus_to_exitcode(os.wait()[1])
            died = json.dumps({"error": f"the compiler died with status {status}", "on_cpu": []})
            print(reply.read_text() if reply.exists() else died, flush=True)


if __name__ == "__main__":
    main()
