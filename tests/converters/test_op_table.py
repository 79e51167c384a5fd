"""The manual's op table."""

import runpy

from support.commands import ROOT


def test_the_op_table_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "make_op_table.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python scripts/make_op_table.py"
