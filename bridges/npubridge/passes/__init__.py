"""IR to IR."""

from npubridge.passes.optimise import optimise
from npubridge.passes.rewrite import Rewriter, Rule, Rules, rewrite

__all__ = ["Rewriter", "Rule", "Rules", "optimise", "rewrite"]
