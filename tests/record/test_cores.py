"""What the recorder learns about the job's cores, and the advice that follows from it."""

import os

import pytest
from record.recording import record, script

import torchwhy

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

TWO_CORES = "import os\nos.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])\n"


def findings_of(recording):
    return {finding.rule: finding for finding in torchwhy.explain(recording.folder).findings}


def test_threads_that_are_tied_to_cores_are_not_too_many(tmp_path):
    job = """
        import torch
        model = torch.nn.Linear(512, 512)
        for _ in range(10): model(torch.ones(256, 512))
        """
    recording = record(tmp_path, script(tmp_path, job), env={"OMP_PROC_BIND": "true", "OMP_NUM_THREADS": "2"})
    assert recording.rank["facts"]["cores"] >= recording.rank["facts"]["threads"] == 2
    assert "too-many-threads" not in findings_of(recording)


@pytest.mark.parametrize(("core", "sharing"), [("0", 2), ("int(os.environ['RANK'])", 1)], ids=["shared", "own"])
def test_ranks_share_cores_unless_each_is_tied_to_its_own(tmp_path, core, sharing):
    job = f"""
        import os
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[{core}]])
        import torch
        torch.nn.Linear(4, 4)(torch.ones(4))
        """
    launch = f"""
        import os, subprocess, sys
        command = [sys.executable, {script(tmp_path, job)!r}]
        ranks = [subprocess.Popen(command, env=dict(os.environ, RANK=rank, WORLD_SIZE="2")) for rank in "01"]
        [rank.wait() for rank in ranks]
        """
    ranks = record(tmp_path, script(tmp_path, launch, name="launch.py")).run["ranks"]
    assert [rank["facts"]["ranks_on_cores"] for rank in ranks] == [sharing] * 2


@pytest.mark.parametrize(
    ("load", "advice"), [("time.sleep(0.02)", "num_workers=4"), ("sum(range(10**6))", "cheaper")], ids=["wait", "work"]
)
def test_more_workers_than_cores_are_advised_only_if_they_sleep(tmp_path, load, advice):
    job = f"""
        import time, torch
        torch.set_num_threads(1)
        model = torch.nn.Linear(4, 4)
        def collate(_):
            {load}
            return torch.ones(4)
        for batch in torch.utils.data.DataLoader(range(10**4), num_workers=2, collate_fn=collate):
            model(batch)
        """
    recording = record(tmp_path, script(tmp_path, TWO_CORES, job), plan={"stop": True, "wait": 20, "active": 10})
    assert advice in findings_of(recording)["too-few-workers"].fix
