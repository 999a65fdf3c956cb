"""The example jobs, recorded live: each planted fault is found at its line, and its mended twin is silent."""

import runpy

import pytest
import torch
from support import ROOT

GAINS = runpy.run_path(str(ROOT / "benchmarks" / "gains.py"))
# Each pair takes up to twenty seconds, so on a CPU the benchmark alone has them all.
ON_CPU = {"dataloader_wait", "garbage_collection", "slow_python"}
JOBS = GAINS["jobs"]("gpu") if torch.cuda.is_available() else [j for j in GAINS["jobs"]("cpu") if j.stem in ON_CPU]


@pytest.mark.alone
@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.stem)
def test_the_planted_fault_is_found_and_its_twin_is_silent(job, tmp_path):
    rule = job.stem.replace("_", "-")
    findings = {finding.rule: finding for finding in GAINS["record"](job, tmp_path / "slow").findings}
    assert rule in findings
    if line := GAINS["fault_line"](job):
        assert (findings[rule].where.file, findings[rule].where.line) == (job.name, line)
    twin = GAINS["record"](job, tmp_path / "fixed", "--fixed")
    # A busy machine can stall any line, so the twin answers only for the one that was mended.
    assert [f for f in twin.findings if f.rule == rule and (not line or (f.where and f.where.line == line))] == []
