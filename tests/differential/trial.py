"""Many draws of one case from one source, and the report on them."""

import re
import shutil
from collections import Counter

from differential.draws import Discarded
from differential.judge import FAILURES, PASSES, Verdict, judge, read_facts

MIN_PASSING_SHARE = 1 / 3  # A case that is mostly discarded or refused tests too little.
SHOWN = 3  # distinct failures, and distinct reasons for discarding or refusing


class Trial:
    def __init__(self, case, source, verdicts):
        self.case, self.source, self.verdicts = case, source, verdicts  # verdicts by draw folder

    @classmethod
    def run(cls, case, source, sources, root, draws, seed=0, target=None, opset=None):
        verdicts = {}
        for number in range(draws):
            folder = root / f"{source}-{seed}-{number}"
            try:
                sources.make(case, source, folder.name, folder)
            except Discarded as reason:
                verdicts[folder] = Verdict("discarded", str(reason))
            else:
                verdicts[folder] = judge(case, folder, target, opset)
        return cls(case, source, verdicts)

    def having(self, *kinds):
        return {folder: verdict for folder, verdict in self.verdicts.items() if verdict.kind in kinds}

    @property
    def ok(self):
        enough = max(MIN_PASSING_SHARE * len(self.verdicts), 1)
        return not self.having(*FAILURES) and len(self.having(*PASSES)) >= enough

    def keep_only_failures(self):
        for folder in self.having(*PASSES, "refused", "discarded"):
            shutil.rmtree(folder, ignore_errors=True)

    def report(self):
        counts = Counter(verdict.kind for verdict in self.verdicts.values())
        lines = [f"{'ok  ' if self.ok else 'FAIL'} {self.case.name} [{self.source}]: {summarise(counts)}"]
        if not self.ok and not self.having(*FAILURES):
            lines.append("  too few draws pass")
        for kind in ("discarded", "refused"):
            for count, _, verdict in _distinct(self.having(kind)):
                lines.append(f"  {kind} x{count}: {' '.join(verdict.detail.split())[:260]}")
        for count, folder, verdict in _distinct(self.having(*FAILURES)):
            lines.append(describe(folder, verdict, count))
        return "\n".join(lines)


def summarise(counts):
    return ", ".join(f"{counts[kind]} {kind}" for kind in (*PASSES, "refused", "discarded", *FAILURES) if counts[kind])


def describe(folder, verdict, count=1):
    facts = read_facts(folder)
    heading = f"  {verdict.kind} x{count}: {' '.join(verdict.detail.split())[:600]}"
    return "\n      ".join([heading, *facts["drawn"], f"opset {facts['opset']}, kept in {folder}"])


def _distinct(verdicts):
    """The first of each group of verdicts that differ only in their numbers, with its size. The worst come first."""
    groups = {}
    for folder, verdict in verdicts.items():
        wording = re.sub(r"\[[-\d, ]*\]|-?\d[\d.e-]*", "", verdict.detail)[:160]
        groups.setdefault((verdict.kind, wording), []).append(folder)
    ranked = sorted(groups.items(), key=lambda group: (group[0][0] != "wrong", -len(group[1])))
    return [(len(folders), folders[0], verdicts[folders[0]]) for _, folders in ranked[:SHOWN]]
