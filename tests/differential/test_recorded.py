"""Every converter against values recorded from Paddle, or against a formula. Needs no Paddle."""

import functools
import tempfile
from pathlib import Path

import pytest

from differential import recordings
from differential.harness import FORMULA, all_cases, find_case
from differential.judge import PASSES, judge
from differential.sources import Sources
from differential.trial import Trial
from npubridge.lowering import registry

FORMULA_DRAWS = 8
RECORDED = [case for case in all_cases() if FORMULA not in case.sources]
FORMULAS = [case for case in all_cases() if FORMULA in case.sources]


@functools.cache
def replay(name):
    case = find_case(name)
    with tempfile.TemporaryDirectory() as scratch:
        if FORMULA in case.sources:
            return Trial.run(case, FORMULA, Sources(), Path(scratch), FORMULA_DRAWS).verdicts
        return {folder: judge(case, folder) for folder in recordings.extract(case, Path(scratch))}


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case.name)
def test_recorded_draws(case):
    advice = f"python tests/differential/run.py {case.name}"
    verdicts = replay(case.name)
    assert {folder.name.partition("-")[0] for folder in verdicts} == set(case.sources), f"run {advice} --record"
    failures = {folder.name: verdict[:2] for folder, verdict in verdicts.items() if verdict.kind not in PASSES}
    assert not failures, f"for the details: {advice} --replay"


@pytest.mark.parametrize("case", FORMULAS, ids=lambda case: case.name)
def test_formula(case):
    trial = Trial(case, FORMULA, replay(case.name))
    details = [verdict[:2] for verdict in trial.verdicts.values() if verdict.kind not in PASSES]
    assert trial.ok, f"{details}; for more: python tests/differential/run.py {case.name}"


def test_every_converter_has_a_case():
    used = set().union(*(verdict.converted for case in all_cases() for verdict in replay(case.name).values()))
    untested = sorted(set(registry().converters) - used)
    assert not untested, f"no recorded draw or formula uses {', '.join(untested)}"


def test_every_recording_has_a_case():
    assert set(recordings.STORE.rglob("*.tar.xz")) <= {recordings.archive_of(case) for case in RECORDED}
