import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import npubridge

COUNT_BUILDS = """
import sys, numpy, npubridge
model, cache, *inputs = sys.argv[1:]
predictor = npubridge.Predictor(model, "kirin", cache_dir=cache)
for file in inputs:
    predictor.run(dict(numpy.load(file)))
print(predictor.builds)
"""


def test_one_text_detector_serves_every_shape_thread_and_process(corpus, tmp_path):
    case = corpus / "real" / "ppocr_v4_det"
    files = sorted(case.glob("inputs*.npz"))
    samples = [dict(np.load(file)) for file in files]
    predictor = npubridge.Predictor(case / "model", "kirin", cache_dir=tmp_path)

    alone = [predictor.run(feeds).popitem()[1] for feeds in samples]
    assert predictor.builds == len(samples) == 2
    for file, got in zip(files, alone, strict=True):
        wanted = np.load(file.with_name(file.name.replace("inputs", "expected")))["0"]
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-3 * np.abs(wanted).max())

    with ThreadPoolExecutor(8) as threads:
        for got, wanted in zip(threads.map(predictor.run, samples * 8), alone * 8, strict=True):
            np.testing.assert_array_equal(got.popitem()[1], wanted)

    command = [sys.executable, "-c", COUNT_BUILDS, case / "model", tmp_path, *files]
    assert subprocess.run(command, check=True, capture_output=True, text=True).stdout == "0\n"


def test_the_text_recogniser_is_one_kirin_subgraph(corpus):
    compiled = npubridge.compile(corpus / "real" / "ppocr_v4_rec" / "model", "kirin", {"x": (1, 3, 48, 320)})
    assert [subgraph.place for subgraph in compiled.summary.subgraphs] == ["npu"]
