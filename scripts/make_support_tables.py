"""Write docs/support.md from the rules of the built-in profiles."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from npubridge.targets import Profile, builtin_targets
from npubridge.targets.rules import Rule, spell

PAGE = Path(__file__).parents[1] / "docs" / "support.md"
INTRODUCTION = """\
# What each target takes

Generated from the profiles by `scripts/make_support_tables.py`. The rows are IR operators, as
`npu-bridge inspect --ir` shows them. An op that is not listed, or is outside its limits, is first
[rewritten](targets.md#legalising), and runs on the host only if that fails. The names in the limits are
[facts](targets.md#facts).
"""


def limits(rules: Iterable[Rule]) -> str:
    return "<br>".join(map(str, rules)) or "none"


def section(profile: Profile) -> Iterator[str]:
    taken = {kind.__name__: rules for kind, rules in profile.op_rules.items()}
    yield f"## {profile.name}\n"
    yield f"Tensors enter and leave a subgraph as {spell(profile.boundary_dtypes, 'or')}.\n"
    yield "| Operator | Limits |\n| --- | --- |"
    yield f"| Every operator | {limits(profile.common_rules)} |"
    yield from (f"| `{name}` | {limits(taken[name])} |" for name in sorted(taken, key=str.lower))
    yield ""


def page() -> str:
    return "\n".join([INTRODUCTION, *(line for profile in builtin_targets() for line in section(profile))])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
