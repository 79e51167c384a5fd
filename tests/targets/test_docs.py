import re
import runpy

from npubridge.targets import load_target
from support.commands import ROOT


def test_the_support_tables_are_current():
    script = runpy.run_path(str(ROOT / "scripts" / "make_support_tables.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python scripts/make_support_tables.py"


def test_the_manuals_profile_loads(tmp_path):
    (example,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "targets.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "board.toml").write_text(example)
    limits = {
        kind.__name__: list(map(str, rules)) for kind, rules in load_target(tmp_path / "board.toml").op_rules.items()
    }
    assert {"rank is 4", "kernel is at most 7", "strides is 1 when dilations is at least 2"} < set(
        limits["Convolution"]
    )
    assert "Deconvolution" not in limits and limits["Expand"] == [] and "rank is 4" not in limits["Pad"]
