"""Arguments in, text out."""

from npubridge.cli.entry import main

__all__ = ["main"]
