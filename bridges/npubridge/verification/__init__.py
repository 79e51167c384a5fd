"""Compares each stage of a conversion with the one before, and names the op at which results part."""

from npubridge.verification.results import Comparison, Stage, Verification
from npubridge.verification.sequence import verify

__all__ = ["Comparison", "Stage", "Verification", "verify"]
