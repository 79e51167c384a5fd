"""Write docs/ops.md from the converter registry."""

from collections import defaultdict
from pathlib import Path

from npubridge.lowering import registry

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
INTRODUCTION = """\
# Supported ops

Generated from the converter registry by `scripts/make_op_table.py`. An op is converted to its whole definition in
Paddle's CPU kernel, or in Paddle-Lite's where only that has it; a mode that cannot be computed exactly is refused by
name. In-place forms (`relu_`) come with their op. For others, [write a converter](converters.md).
"""


def page() -> str:
    paddle3 = defaultdict(list)
    for name, signature in sorted(registry().signatures.items()):
        paddle3[signature.type].append(f"`{name}`")
    families = defaultdict(list)
    for op_type, converter in sorted(registry().converters.items()):
        package, _, family = converter.convert.__module__.partition(".")
        if package == "npubridge_converters":
            families[family].append(f"| `{op_type}` | {', '.join(paddle3[op_type])} | {family.replace('_', ' ')} |")
    rows = [row for _, family in sorted(families.items()) for row in family]
    header = ["| Fluid, Paddle 2 and Paddle-Lite | Paddle 3 | Family |", "| --- | --- | --- |"]
    return "\n".join([INTRODUCTION, f"{len(rows)} op types:", "", *header, *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
