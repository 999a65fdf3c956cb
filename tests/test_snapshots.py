"""CUDA allocator snapshots: ours from an H100, other people's, built ones, and pickles that are not safe."""

import gzip
import json
import os
import pickle
import random

import pytest
from support import ROOT

import torchwhy
from torchwhy import TorchwhyError

MIB = 1 << 20
RUN = ROOT / "tests" / "fixtures" / "runs" / "format-1"


def at(line):
    library = {"filename": "/env/site-packages/torch/nn/functional.py", "line": 9, "name": "linear"}
    return [library, {"filename": "/job/train.py", "line": line, "name": "main"}]


def segment(address, *blocks):
    """Blocks are MiB and a line; a free one has no line."""
    listed, offset = [], address
    for mib, line in blocks:
        state = "active_allocated" if line else "inactive"
        listed.append({"address": offset, "size": mib * MIB, "state": state, "frames": at(line) if line else []})
        offset += mib * MIB
    return {"device": 0, "address": address, "total_size": offset - address, "blocks": listed}


def entry(action, address, mib, line=None, time=0, **more):
    frames = at(line) if line else []
    return {"action": action, "addr": address, "size": mib * MIB, "time_us": time, "frames": frames, **more}


@pytest.fixture
def explain(tmp_path):
    def explained(segments, history=(), **more):
        (path := tmp_path / "dump").write_bytes(
            pickle.dumps({"segments": segments, "device_traces": [[*history]], **more})
        )
        return torchwhy.explain(path)

    return explained


def test_a_history_that_lost_its_start_is_replayed_back_from_the_dump(explain):
    history = [entry("alloc", 10**9, 30, 7), entry("free_completed", 2 * 10**9, 20), entry("free_completed", 10**9, 30)]
    memory = explain([segment(0, (100, 3)), segment(10**9, (30, None)), segment(2 * 10**9, (20, None))], history).memory
    assert (memory.peak_bytes, memory.reserved_bytes) == (150 * MIB, 150 * MIB)
    held = [(each.bytes // MIB, each.where and each.where.line, each.operator) for each in memory.holders]
    assert held == [(100, 3, "linear()"), (30, 7, "linear()"), (20, None, None)]


def test_a_failed_allocation_is_explained(explain):
    result = explain([segment(0, (100, 3), (900, None))], [entry("oom", 0, 800, 12, device_free=MIB)])
    failure = result.out_of_memory
    assert (failure.requested_bytes, failure.allocated_bytes, failure.where.line) == (800 * MIB, 100 * MIB, 12)
    assert "expandable_segments" in str(result)


def test_stranded_memory_without_a_history(explain):
    (finding,) = explain([segment(0, (1, 5), (999, None)), segment(10**10, (100, 3))]).findings
    assert (finding.rule, finding.bytes, finding.where.line) == ("memory-fragmentation", 999 * MIB, 5)
    assert explain([segment(0, (1000, None)), segment(10**10, (100, 3))]).findings == []


@pytest.mark.parametrize(("freed_at", "rules"), [(7, ["allocator-retries"]), (2, [])])
def test_a_retry_is_told_from_empty_cache(explain, freed_at, rules):
    history = [entry("segment_free", 0, 20, freed_at), entry("segment_alloc", 0, 30, 7), entry("alloc", 0, 30, 7)]
    assert [finding.rule for finding in explain([segment(0, (30, 7))], history).findings] == rules


def test_a_leak_is_found_between_the_optimizers_steps(explain):
    history = [entry("alloc", step * 4 * MIB, 4, 9, 1000 + step * 10) for step in range(6)]
    labels = [{"name": "Optimizer.step#SGD.step", "stage": "END", "time_us": 1005 + step * 10} for step in range(6)]
    (finding,) = explain([segment(0, *[(4, 9)] * 6)], history, external_annotations=labels).findings
    assert (finding.rule, finding.bytes, finding.where.line) == ("memory-growth", 4 * MIB, 9)


def test_our_own_snapshot_agrees_with_the_trace_of_the_same_steps(cli):
    traced = torchwhy.explain(RUN).memory
    result = json.loads(cli("explain", RUN / "rank0.snapshot.pickle", "--json").stdout)
    assert result["memory"]["peak_bytes"] == pytest.approx(traced.peak_bytes, rel=0.01)  # requested, not rounded
    assert (result["memory"]["reserved_bytes"], result["verdict"]) == (traced.reserved_bytes, "unknown")
    assert "MiB" in cli("table", RUN / "rank0.snapshot.pickle").stdout
    assert "no timings" in cli("efficiency", RUN / "rank0.snapshot.pickle").stderr


def test_the_three_cross_entropies(corpus):
    names = "vanilla", "compiled", "liger"
    results = [torchwhy.explain(corpus / f"memory-snapshots/cross_entropy_{name}.pickle.gz") for name in names]
    assert [result.memory.peak_bytes // MIB for result in results] == [1000, 1000, 250]
    assert "LogSoftmaxBackward0" in str(results[0]) and "Backward" not in str(results[2])


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_that_would_run_code_is_refused(tmp_path, cli, protocol):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "snapshot.pickle").write_bytes(gzip.compress(pickle.dumps({"segments": [Payload()]}, protocol)))
    refused = cli("explain", "snapshot.pickle")
    assert refused.returncode == 2 and "run code" in refused.stderr and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps({"segments": [{"blocks": [{}] * 9999}] * 9999}),
        b"\x80\x02]r\xff\xff\xff\x3f.",  # asks for a memo of 16 GiB
        b"\x80\x02}" + b")" + b"\x85" * 1_000_000 + b"Ns.",  # hashing this key would overflow the stack
        pickle.dumps([1, 2]),
    ],
    ids=["repeats", "memo", "nesting", "other"],
)
def test_a_small_pickle_cannot_exhaust_the_machine(tmp_path, cli, content):
    (tmp_path / "snapshot.pickle").write_bytes(content)
    refused = cli("explain", "snapshot.pickle")
    assert refused.returncode == 2 and refused.stderr.count("\n") == 1


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_snapshot_gives_an_answer_or_a_refusal(tmp_path, seed):
    rng, content = random.Random(seed), bytearray((RUN / "rank0.snapshot.pickle").read_bytes())
    for _ in range(rng.randint(1, 3)):
        content[rng.randrange(len(content))] = rng.randrange(256)
    (path := tmp_path / "snapshot.pickle").write_bytes(content[: rng.choice([None, rng.randrange(len(content))])])
    try:
        assert "Memory peaks" in str(torchwhy.explain(path))
    except TorchwhyError as error:
        assert path.name in str(error)
