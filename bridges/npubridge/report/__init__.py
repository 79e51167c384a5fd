"""One offline HTML page that shows a model's graph, its split, and what `verify` found."""

from npubridge.report.page import write_report

__all__ = ["write_report"]
