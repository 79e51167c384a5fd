"""How often a text recogniser in int8 reads what it reads in float, on rendered lines that calibration has not seen.

    python scripts/measure_int8_ocr.py MODEL [--target qnn] [--backend cpu] [--lines 300] [--opset 20]

MODEL is a CTC recogniser with one input [1, 3, 48, 320], such as PP-OCRv4's.
"""

import argparse
import difflib
import itertools
import string
import tempfile
from pathlib import Path

import numpy as np

import npubridge
import sample_images
from npubridge.cli.text import describe_compiled

WIDTH = 320
BLANK = 0
CALIBRATION_LINES = 32
ALPHABETS = (string.ascii_lowercase, string.ascii_uppercase, string.digits, string.ascii_letters + string.digits)


def lines(seed: int, count: int) -> list[np.ndarray]:
    """Random letters and digits, which leave the model no words to guess from."""
    rng, rendered = np.random.default_rng(seed), []
    for _ in range(count):
        text = "".join(rng.choice(list(ALPHABETS[rng.integers(len(ALPHABETS))]), rng.integers(5, 12)))
        pixels = sample_images.text_line(rng, text, WIDTH)
        rendered.append(pixels.transpose(2, 0, 1)[None].astype(np.float32) / 127.5 - 1)
    return rendered


def classes(predictor: npubridge.Predictor, images: list[np.ndarray]) -> np.ndarray:
    """The likeliest class at each step of each line."""
    name = predictor.inputs[0].name
    return np.array([next(iter(predictor.run({name: image}).values()))[0].argmax(-1) for image in images])


def decoded(steps: np.ndarray) -> list[int]:
    return [character for character, _ in itertools.groupby(steps.tolist()) if character != BLANK]


def report(expected: np.ndarray, got: np.ndarray) -> None:
    written = expected != BLANK
    same = (got == expected)[written]
    print(f"Non-blank steps with the same class: {same.sum()} of {same.size} ({same.mean():.2%})")
    pairs = [(decoded(a), decoded(b)) for a, b in zip(expected, got, strict=True)]
    matched = sum(block.size for a, b in pairs for block in difflib.SequenceMatcher(None, a, b).get_matching_blocks())
    total = sum(max(len(a), len(b)) for a, b in pairs)
    print(f"Decoded characters that match: {matched} of {total} ({matched / total:.2%})")
    print(f"Lines that read the same: {sum(a == b for a, b in pairs)} of {len(pairs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--target", default="qnn")
    parser.add_argument("--backend", default="cpu", help="qnn is the simulator, at several seconds a line")
    parser.add_argument("--lines", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1, help="of the measured lines; calibration has 0")
    parser.add_argument("--opset", type=int, help="under 21, no activation has 16 bits")
    args = parser.parse_args()
    reference, images = npubridge.Predictor(args.model), lines(args.seed, args.lines)
    shapes = {reference.inputs[0].name: images[0].shape}
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(lines(0, CALIBRATION_LINES)):
            np.save(Path(folder, f"{number}.npy"), image)
        options = {"precision": "int8", "calibration": folder, "opset": args.opset}
        compiled = npubridge.compile(args.model, args.target, shapes, **options)
        compiled.save(bundle := Path(folder, "bundle"))
        print(*describe_compiled(compiled), sep="\n")
        report(classes(reference, images), classes(npubridge.Predictor(bundle, backend=args.backend), images))


if __name__ == "__main__":
    main()
