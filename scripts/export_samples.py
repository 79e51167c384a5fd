"""Trains the sample models and exports them to models/. Run it with a Python that has Paddle and Pillow.

Paddle 3 makes `digits` and `text_line` as JSON, and Paddle 2.6 makes `detector` as .pdmodel.
"""

import argparse
import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import sample_images
from differential.saved_models import VERSION, run_saved_model, strip_call_stacks
from sample_images import DIGIT_SIDE, LINE_HEIGHT, SCENE_SIDE, SHAPES

MODELS = Path(__file__).resolve().parents[1] / "models"
TRAINING_SEED, HELD_OUT_SEED, SAMPLE_SEED = 0, 1, 2
ANCHORS, DETECTOR_STRIDE = [28, 28], 16
SAMPLE_TEXT = "3141592653"


def conv_bn(inputs: int, outputs: int, stride=1, kernel=(3, 3), groups=1, activation=nn.ReLU) -> nn.Layer:
    padding = [size // 2 for size in kernel]
    convolution = nn.Conv2D(inputs, outputs, kernel, stride, padding, groups=groups, bias_attr=False)
    return nn.Sequential(convolution, nn.BatchNorm2D(outputs), activation())


def train(model: nn.Layer, steps: int, batch_loss: Callable[[np.random.Generator], paddle.Tensor]) -> None:
    rng = np.random.default_rng(TRAINING_SEED)
    rate = paddle.optimizer.lr.CosineAnnealingDecay(0.008, steps)
    optimiser = paddle.optimizer.Adam(rate, parameters=model.parameters())
    for step in range(1, steps + 1):
        loss = batch_loss(rng)
        loss.backward()
        optimiser.step()
        optimiser.clear_grad()
        rate.step()
        if step % 100 == 0:
            print(f"  step {step}: loss {float(loss):.3f}", flush=True)
    model.eval()


def export(model: Callable, specs: list[InputSpec], sample: dict[str, np.ndarray], folder: Path) -> None:
    prefix = folder / "inference"
    paddle.jit.save(paddle.jit.to_static(model, input_spec=specs, full_graph=True), str(prefix))
    prefix.with_suffix(".pdiparams.info").unlink(missing_ok=True)
    if VERSION == 2:
        strip_call_stacks(prefix.with_suffix(".pdmodel"))
    feeds, expected = run_saved_model(prefix, sample)
    np.savez_compressed(folder / "inputs.npz", **feeds)
    np.savez_compressed(folder / "expected.npz", **dict(expected))


def predict(folder: Path, **feeds: np.ndarray) -> list[np.ndarray]:
    return [array for _, array in run_saved_model(folder / "inference", feeds)[1]]


def channels_first(images: list[np.ndarray]) -> np.ndarray:
    """RGB pictures as a float32 batch from 0 to 1."""
    return np.ascontiguousarray(np.stack(images).transpose(0, 3, 1, 2), np.float32) / 255


def digit_batch(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    return np.stack([sample_images.digit(rng, label) for label in labels])


def make_digits(folder: Path) -> str:
    model = nn.Sequential(
        *(conv_bn(1, 16), nn.MaxPool2D(2), conv_bn(16, 32), nn.MaxPool2D(2), conv_bn(32, 48, 2)),
        *(nn.Flatten(), nn.Linear(48 * 4 * 4, 10)),
    )

    def batch_loss(rng: np.random.Generator) -> paddle.Tensor:
        labels = rng.integers(10, size=32)
        return F.cross_entropy(model(paddle.to_tensor(digit_batch(rng, labels))), paddle.to_tensor(labels))

    train(model, 400, batch_loss)
    sample = digit_batch(np.random.default_rng(SAMPLE_SEED), np.array([7]))
    spec = InputSpec([None, 1, DIGIT_SIDE, DIGIT_SIDE], "float32", "image")
    export(nn.Sequential(model, nn.Softmax()), [spec], {"image": sample}, folder)

    labels = np.arange(2000) % 10
    (scores,) = predict(folder, image=digit_batch(np.random.default_rng(HELD_OUT_SEED), labels))
    return f"{np.sum(scores.argmax(axis=1) == labels)} of {len(labels)} held-out digits are right"


class Detector(nn.Layer):
    """A YOLO with one scale and one anchor, which ends as PaddleDetection's exports do."""

    def __init__(self) -> None:
        super().__init__()
        stages = [conv_bn(a, b, 2, activation=nn.LeakyReLU) for a, b in itertools.pairwise([3, 8, 16, 32, 48])]
        self.backbone = nn.Sequential(*stages, conv_bn(48, 48), nn.Conv2D(48, 5 + len(SHAPES), 1))

    def forward(self, image: paddle.Tensor, im_size: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        features = self.backbone(image)
        boxes, scores = paddle.vision.ops.yolo_box(features, im_size, ANCHORS, len(SHAPES), 0.01, DETECTOR_STRIDE)
        helper = paddle.base.layer_helper.LayerHelper("multiclass_nms3")
        rows, index, counts = map(helper.create_variable_for_type_inference, ("float32", "int32", "int32"))
        limits = {"score_threshold": 0.3, "nms_threshold": 0.45, "nms_top_k": 100, "keep_top_k": 20}
        helper.append_op(
            type="multiclass_nms3",
            inputs={"BBoxes": boxes, "Scores": scores.transpose([0, 2, 1])},
            outputs={"Out": rows, "Index": index, "NmsRoisNum": counts},
            attrs={"background_label": -1, "nms_eta": 1.0, "normalized": False, **limits},
        )
        return rows, counts


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def make_detector(folder: Path) -> str:
    model = Detector()

    def batch_loss(rng: np.random.Generator) -> paddle.Tensor:
        count = rng.integers(1, 5)
        images, corners, classes = zip(*(sample_images.scene(rng, count) for _ in range(16)), strict=True)
        low, high = np.split(np.stack(corners) / SCENE_SIDE, 2, axis=2)
        boxes = paddle.to_tensor(np.concatenate([(low + high) / 2, high - low], axis=2))
        features = model.backbone(paddle.to_tensor(channels_first(images)))
        labels = paddle.to_tensor(np.stack(classes), "int32")
        loss = paddle.vision.ops.yolo_loss(features, boxes, labels, ANCHORS, [0], len(SHAPES), 0.7, DETECTOR_STRIDE)
        return loss.mean()

    train(model, 600, batch_loss)
    picture, _, _ = sample_images.scene(np.random.default_rng(SAMPLE_SEED), 3)
    size = np.array([[SCENE_SIDE, SCENE_SIDE]], np.int32)
    specs = [InputSpec([1, 3, SCENE_SIDE, SCENE_SIDE], "float32", "image"), InputSpec([1, 2], "int32", "im_size")]
    export(model, specs, {"image": channels_first([picture]), "im_size": size}, folder)
    Image.fromarray(picture).save(folder / "sample.png")

    rng, scenes = np.random.default_rng(HELD_OUT_SEED), 100
    found = reported = 0
    for _ in range(scenes):
        picture, corners, classes = sample_images.scene(rng, 3)
        rows, _ = predict(folder, image=channels_first([picture]), im_size=size)
        reported += len(rows)
        for box, kind in zip(corners, classes, strict=True):
            found += any(row[0] == kind and overlap(row[2:], box) >= 0.5 for row in rows)
    return f"{found} of {3 * scenes} held-out shapes are found at IoU 0.5, with {reported} detections"


class TextRecogniser(nn.Layer):
    """Separable convolutions and a CTC head, as in PaddleOCR: one step per 8 columns, and class 0 is the blank."""

    def __init__(self) -> None:
        super().__init__()
        layers = [conv_bn(3, 8, 2, activation=nn.Hardswish), conv_bn(8, 16, 2, activation=nn.Hardswish)]
        for inputs, outputs, stride in [(16, 32, 2), (32, 64, (2, 1))]:
            layers.append(conv_bn(inputs, inputs, stride, groups=inputs, activation=nn.Hardswish))
            layers.append(conv_bn(inputs, outputs, kernel=(1, 1), activation=nn.Hardswish))
        self.backbone = nn.Sequential(*layers, nn.AvgPool2D((3, 1)), conv_bn(64, 64, kernel=(1, 3)))
        self.head = nn.Linear(64, 11)

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return self.head(self.backbone(x).squeeze(2).transpose([0, 2, 1]))


def line_batch(rng: np.random.Generator, digits: np.ndarray) -> np.ndarray:
    width = 32 * digits.shape[1] + 8
    return channels_first([sample_images.text_line(rng, "".join(map(str, row)), width) for row in digits]) * 2 - 1


def make_text_line(folder: Path) -> str:
    model = TextRecogniser()

    def batch_loss(rng: np.random.Generator) -> paddle.Tensor:
        count, length = 16, int(rng.integers(2, 6))
        digits = rng.integers(10, size=(count, length))
        logits = model(paddle.to_tensor(line_batch(rng, digits))).transpose([1, 0, 2])
        lengths = (paddle.full([count], size, "int64") for size in (logits.shape[0], length))
        return F.ctc_loss(logits, paddle.to_tensor(digits + 1, "int32"), *lengths)

    train(model, 900, batch_loss)
    picture = sample_images.text_line(np.random.default_rng(SAMPLE_SEED), SAMPLE_TEXT, 320)
    spec = InputSpec([None, 3, LINE_HEIGHT, None], "float32", "x")
    export(nn.Sequential(model, nn.Softmax()), [spec], {"x": channels_first([picture]) * 2 - 1}, folder)
    Image.fromarray(picture).save(folder / "sample.png")
    (folder / "dict.txt").write_text("".join(f"{digit}\n" for digit in range(10)))

    rng, lengths, right = np.random.default_rng(HELD_OUT_SEED), range(1, 11), 0
    for length in lengths:
        digits = rng.integers(10, size=(50, length))
        (scores,) = predict(folder, x=line_batch(rng, digits))
        for steps, row in zip(scores.argmax(axis=2), digits, strict=True):
            right += [index - 1 for index, _ in itertools.groupby(steps) if index] == row.tolist()
    return f"{right} of {50 * len(lengths)} held-out lines of 1 to 10 digits are read exactly"


def main() -> None:
    makers = {"digits": make_digits, "text_line": make_text_line} if VERSION == 3 else {"detector": make_detector}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=makers)
    parser.add_argument("-o", "--output", type=Path, default=MODELS)
    args = parser.parse_args()
    for name in [args.only] if args.only else makers:
        paddle.disable_static()
        paddle.seed(TRAINING_SEED)
        with paddle.utils.unique_name.guard():
            print(f"{name}: {makers[name](args.output / name)}")


if __name__ == "__main__":
    main()
