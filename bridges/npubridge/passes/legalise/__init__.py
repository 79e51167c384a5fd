"""Rewriting what a target rejects into an equivalent that it takes."""

from npubridge.passes.legalise.search import legalise

__all__ = ["legalise"]
