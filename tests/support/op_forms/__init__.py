"""A catalogue of the forms that IR operators take, each as a tiny graph with inputs.

scripts/probe_target.py gives them to the vendors' compilers, and the tests legalise them for each target.
"""

from support.op_forms import arithmetic, layers, movement, others, ranges  # noqa: F401 - they fill the catalogue
from support.op_forms.catalogue import FORMS, build_form

__all__ = ["FORMS", "build_form"]
