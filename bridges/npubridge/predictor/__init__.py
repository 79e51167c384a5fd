"""One object to build applications on, from a bundle or straight from a Paddle model."""

from npubridge.predictor.predictor import Predictor

__all__ = ["Predictor"]
