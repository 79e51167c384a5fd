"""Structured control flow: branches, loops and scans, built from functions that add their bodies' nodes."""

from npubridge.ir.flow.arrays import TensorArray
from npubridge.ir.flow.branches import branch
from npubridge.ir.flow.loops import loop, scan
from npubridge.ir.flow.state import State, Variable

__all__ = ["State", "TensorArray", "Variable", "branch", "loop", "scan"]
