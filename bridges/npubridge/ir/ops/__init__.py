"""The IR operators, each declared once. Axes in their attributes are never negative."""
