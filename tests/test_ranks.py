"""Many ranks: the straggler, waiting against transfer, and folders as they really are."""

import json
import random
import shutil
import sys
from itertools import product

import pytest
from builder import LOADER, TraceBuilder
from ranks import BYTES, TRANSFER_US, play, write
from support import codes, rows

import torchwhy


def late(which, us=2000):
    return lambda rank, step: us * (rank == which)


@pytest.fixture
def explain(tmp_path):
    return lambda traces, **options: torchwhy.explain(write(traces, tmp_path / "job"), **options)


def test_the_straggler_its_cause_and_its_cost(explain):
    result = explain(play(delay=lambda rank, step: {2: 2000, 1: 600}.get(rank, 0)))
    finding = result.findings[0]
    assert (result.ranks.straggler, result.ranks.straggler_cause, finding.rule) == (2, "host", "straggler")
    assert finding.gain_range_ms[1] == pytest.approx(1.4)  # its lead over rank 1, not over the rest
    assert [group.ranks for group in result.ranks.groups] == [[0, 3], [1], [2]]
    assert result.device.events == 4 * 6 * 2 and "rank 2" in str(result)


def test_waiting_is_told_from_transfer(explain):
    (reduce,) = explain(play(delay=late(3))).communication.collectives
    assert (reduce.kind, reduce.calls, reduce.bytes) == ("all_reduce", 1, BYTES)
    assert (reduce.waiting_ms, reduce.transfer_ms) == pytest.approx((2, TRANSFER_US / 1000))
    assert reduce.bus_gb_per_s == pytest.approx(BYTES * 2 * 3 / 4 / TRANSFER_US / 1000)


@pytest.mark.parametrize("seed", range(10))
def test_clocks_change_no_conclusion(tmp_path, seed):
    rng = random.Random(seed)
    jitter = {(rank, step): rng.randrange(200) + 1500 * (rank == seed % 4) for rank in range(4) for step in range(6)}
    options = {"delay": lambda *key: jitter[key], "marked": seed % 2 == 0}
    true = torchwhy.explain(write(play(**options), tmp_path / "true"))
    skewed = torchwhy.explain(write(play(**options, clock=lambda _: rng.randrange(10**9)), tmp_path / "skewed"))
    assert true.ranks.straggler == seed % 4 and skewed.to_dict() == true.to_dict()


@pytest.mark.parametrize("seed", range(10))
def test_ranks_that_take_turns_have_no_straggler(explain, seed):
    rng = random.Random(seed)
    delays = {(rank, step): rng.randrange(2000) for rank in range(4) for step in range(20)}
    ranks = explain(play(steps=20, delay=lambda *key: delays[key])).ranks
    assert (ranks.straggler, ranks.summary) == (None, "No rank is consistently late.")


def test_seven_steps_in_ten_can_be_chance_between_two_ranks(explain):
    assert explain(play(2, 10, lambda rank, step: 900 * (rank == (step % 3 != 1)))).ranks.straggler is None


def test_a_late_root_of_a_broadcast(explain):
    traces = play(delay=late(0))
    for event in (event for trace in traces for event in trace.events if "Collective name" in event["args"]):
        event["args"]["Collective name"] = "broadcast"
    assert explain(traces).ranks.straggler == 0


def test_a_wait_that_a_broadcast_passes_on(explain):
    """Rank 0 waits for rank 1 in a broadcast, which rank 2 leaves at once. So both come late to the all-reduce."""
    traces = [TraceBuilder(pid=100 + rank, rank=rank) for rank in range(3)]
    for step, (rank, trace) in product(range(8), enumerate(traces)):
        at = 50_000 * step
        arrives, leaves = at + 30_000 * (rank == 1), at + 100 + 30_000 * (rank != 2)
        trace.step(step, at, at + 50_000).label(LOADER, at, arrives).op("c10d::broadcast_", arrives, arrives + 20)
        trace.label("gloo:broadcast", arrives + 20, leaves, tid=7).op("aten::mm", leaves, leaves + 9000 - rank)
        trace.label("gloo:all_reduce", leaves + 9000 - rank, at + 41_000, tid=7).op(
            "aten::add", at + 41_001, at + 50_000
        )
    ranks = explain(traces).ranks
    assert (ranks.straggler, ranks.straggler_cause) == (1, "input")


def test_a_rank_that_stalls_now_and_then(explain):
    assert explain(play(steps=12, delay=lambda rank, step: 5000 * (rank == 0 and step % 4 == 3))).ranks.straggler == 0


def test_lateness_passed_on_through_another_group_is_not_blamed(explain):
    groups = [[(0, 1), (2, 3)], [(0, 2), (1, 3)]]
    assert explain(play(delay=late(3), groups=groups)).ranks.straggler == 3


@pytest.mark.parametrize("marked", [True, False])
def test_recordings_that_begin_at_different_steps(explain, marked):
    rng = random.Random(0)
    delays = {(rank, step): rng.randrange(900) + 3000 * (rank == 1) for rank in range(3) for step in range(14)}
    result = explain(play(3, 14, lambda *key: delays[key], marked=marked, first={0: 2, 2: 3}))
    assert result.ranks.straggler == 1
    assert result.communication.collectives[0].transfer_ms == pytest.approx(TRANSFER_US / 1000, rel=0.1)


def test_an_untidy_folder_is_reported_and_does_not_stop_the_rest(tmp_path):
    folder = write(play(6, delay=late(4)), tmp_path / "job")
    (folder / "worker-1.1.pt.trace.json").unlink()
    broken = folder / "worker-2.1.pt.trace.json"
    broken.write_text(broken.read_text()[:230])
    shutil.copy(folder / "worker-3.1.pt.trace.json", folder / "worker-3 copy.json")
    (folder / "notes.txt").write_text("a stray")
    result = torchwhy.explain(folder)
    assert (result.ranks.count, result.ranks.straggler, result.findings[0].confidence) == (4, 4, "low")
    assert set(codes(result)) == {"files-skipped", "ranks-unreadable", "ranks-missing", "several-recordings"}


def test_hundreds_of_ranks_fit_on_a_screen(explain):
    result = explain(play(200, 3, lambda rank, step: 2000 * (rank == 77) + 700 * (rank % 2)))
    assert result.ranks.straggler == 77 and len(str(result).splitlines()) < 40


def test_the_table_sums_over_ranks(tmp_path, cli):
    folder = write(play(delay=late(1)), tmp_path / "job")
    for options in ({}, {"tree": True}, {"by": "kernel"}):
        each = [rows(torchwhy.table(folder, rank=rank, **options)) for rank in range(4)]
        for name, figures in rows(torchwhy.table(folder, **options)).items():
            if name != "cudaLaunchKernel":  # in a tree it stands in two places
                assert figures == pytest.approx(
                    [sum(column) for column in zip(*(own[name] for own in each), strict=True)]
                )
    assert json.loads(cli("explain", folder, "--json").stdout) == torchwhy.explain(folder).to_dict()


def test_the_corpus(corpus):
    dlrm = torchwhy.explain(corpus / "param/dlrm_8ranks")
    (finding,) = (finding for finding in dlrm.findings if finding.rule == "straggler")
    assert (dlrm.ranks.straggler, dlrm.ranks.straggler_cause, finding.confidence) == (7, None, "low")
    assert "5 of 8" in finding.evidence and "already late" in finding.evidence and finding.where is None
    resnet = torchwhy.explain(corpus / "tracelens/mi300_resnet_act_checkpoint.json.gz")
    assert resnet.findings[0].rule == "exposed-communication"
    assert torchwhy.explain(corpus / "odd/amd_merged_ranks_one_file.json.gz").ranks.straggler == 3
    assert torchwhy.explain(corpus / "hta/sampled_2ranks").ranks.matched_collectives == 0


GLOO = """\
import time, torch, torch.distributed as dist
torch.set_num_threads(1)
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(24):
    if dist.get_rank() == 1:
        time.sleep(0.04)
    model(torch.ones(8, 64)).sum().backward()
    optimizer.step()
dist.destroy_process_group()
"""


@pytest.mark.alone
def test_live_the_late_rank_and_its_line_are_named(cli, tmp_path):
    (tmp_path / "job.py").write_text(GLOO)
    launcher = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2
    done = cli("run", "-o", "run", "--", *launcher, "job.py")
    assert "All ranks wait for rank 1" in done.stdout and "job.py:8  time.sleep(0.04)" in done.stdout
