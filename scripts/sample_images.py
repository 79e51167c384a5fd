"""Renders the pictures that the sample models are trained on."""

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

DIGIT_SIDE = 28
LINE_HEIGHT = 48
SCENE_SIDE = 96
SHAPES = ("circle", "square", "triangle")


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.load_default(size)


def _noisy(image: Image.Image, rng: np.random.Generator, most: float) -> np.ndarray:
    pixels = np.asarray(image, np.float32)
    return np.clip(pixels + rng.normal(0, rng.uniform(0, most), pixels.shape), 0, 255).astype(np.uint8)


def digit(rng: np.random.Generator, value: int) -> np.ndarray:
    """A light digit on black, turned, sheared and shifted, as float32 [1, 28, 28] from 0 to 1."""
    image = Image.new("L", (2 * DIGIT_SIDE, 2 * DIGIT_SIDE))
    font, weight = _font(int(rng.integers(34, 54))), int(rng.integers(0, 3))
    ImageDraw.Draw(image).text((DIGIT_SIDE, DIGIT_SIDE), str(value), 255, font, "mm", stroke_width=weight)
    matrix = np.eye(2) + rng.uniform(-0.25, 0.25, (2, 2))
    offset = DIGIT_SIDE - matrix.sum(axis=1) * DIGIT_SIDE + rng.uniform(-5, 5, 2)
    coefficients = np.column_stack([matrix, offset]).ravel().tolist()
    image = image.transform(image.size, Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR)
    return _noisy(image.reduce(2), rng, 40)[None].astype(np.float32) / 255


def text_line(rng: np.random.Generator, text: str, width: int) -> np.ndarray:
    """Dark text on a light ground, as uint8 [48, width, 3]. It needs 26 pixels a digit, and 8 more."""
    image = Image.new("RGB", (width, LINE_HEIGHT), tuple(rng.integers(170, 256, 3).tolist()))
    font, ink = _font(int(rng.integers(28, 44))), tuple(rng.integers(0, 90, 3).tolist())
    start = (rng.uniform(2, max(width - font.getlength(text) - 2, 2)), LINE_HEIGHT / 2 + rng.uniform(-4, 4))
    ImageDraw.Draw(image).text(start, text, ink, font, "lm", stroke_width=int(rng.integers(0, 2)))
    return _noisy(image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1))), rng, 12)


def scene(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Up to four light shapes on a dark ground: uint8 [96, 96, 3], their corners [count, 4] and their classes."""
    image = Image.new("RGB", (SCENE_SIDE, SCENE_SIDE), tuple(rng.integers(0, 80, 3).tolist()))
    draw, half = ImageDraw.Draw(image), SCENE_SIDE // 2
    boxes, classes = [], rng.integers(len(SHAPES), size=count)
    for quarter, kind in zip(rng.permutation(4)[:count], classes, strict=True):
        side = int(rng.integers(18, 40))
        left, top = (np.array(divmod(quarter, 2)) * half + rng.integers(0, half - side, 2)).tolist()
        right, bottom, colour = left + side, top + side, tuple(rng.integers(110, 256, 3).tolist())
        if SHAPES[kind] == "triangle":
            draw.polygon([(left, bottom), (right, bottom), (left + side / 2, top)], colour)
        else:
            (draw.ellipse if SHAPES[kind] == "circle" else draw.rectangle)((left, top, right, bottom), colour)
        boxes.append((left, top, right, bottom))
    return _noisy(image, rng, 12), np.array(boxes, np.float32), classes
