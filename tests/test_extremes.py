"""Traces with very many threads, streams, stretches or levels, which take other paths than plain ones."""

import json
import random
import subprocess
import sys
from collections import Counter

import pytest
from builder import TraceBuilder
from support import ledger_us, rows, statuses

import torchwhy


def test_each_of_many_threads_explains_the_wait_for_its_own_kernel(explain):
    trace = TraceBuilder(gpu="GPU")
    for n in range(50):
        at, own = 1000 * n, {"tid": 200 + n}
        trace.label("get_batch" if n % 2 else "request", at, at + 890, **own)
        trace.op("aten::mm", at + 890, at + 900, kernel=(at + 900, at + 1000), **own)
    ledger = ledger_us(explain(trace))
    assert (ledger["input"], ledger["host"], ledger["compute"]) == (25 * 890, 25 * 890, 50 * 100)


def test_new_threads_in_every_step_keep_their_own_backward_work(tmp_path):
    """As under DataParallel: each numbers its nodes from 0."""
    trace = TraceBuilder()
    for n in range(30):
        node = {"Sequence number": 0, "Fwd thread id": 0}
        trace.op("aten::mm", 100 * n, 100 * n + 10, tid=200 + n, **node)
        trace.op("MmBackward0", 100 * n + 50, 100 * n + 60, **node | {"Fwd thread id": n + 1})
    host = torchwhy.load(trace.write(tmp_path)).host
    nodes = host.filter(name="MmBackward0")
    assert (nodes["start_ns"] - host["start_ns"].gather(nodes["forward"])).to_list() == [50_000] * 30


@pytest.mark.parametrize("seed", range(3))
def test_a_kernel_goes_to_the_innermost_of_hundreds_of_labels(tmp_path, seed):
    depth, rng, trace = 300, random.Random(seed), TraceBuilder(gpu="GPU")
    for level in range(depth):
        trace.label(f"level {level}", level, 100 * (depth - level) + 1000)
    chosen = rng.sample(range(depth - 1), 20)
    for level in chosen:
        at = 100 * (depth - level) + 950
        trace.launch(at, at + 5, (at + 10, at + 17))
    table = rows(torchwhy.table(trace.write(tmp_path), by="annotation"))
    assert {name for name, figures in table.items() if figures[3]} == {f"level {level}" for level in chosen}


def test_a_short_step_is_partial_at_the_edge_of_any_stretch(explain):
    trace = TraceBuilder()
    for number in (0, 1, 2, 10, 11, 12, 20, 21, 22):
        trace.step(number, 1000 * number, 1000 * number + 1000)
        for n in range(2 if number in (10, 21) else 10):
            trace.op("aten::mm", 1000 * number + 100 * n, 1000 * number + 100 * n + 90)
    assert [n for n, status in enumerate(statuses(explain(trace))) if status != "steady"] == [3]


def test_names_and_threads_are_the_same_however_many_processes_decode_them(tmp_path, cli):
    rng, trace = random.Random(0), TraceBuilder()
    for n in range(40_000):  # over several chunks; -1 and -2 have one hash
        trace.op(f"op {rng.randrange(20_000)}", 10 * n, 10 * n + rng.randint(1, 9), tid=rng.choice([-1, -2]))
    path = trace.write(tmp_path)
    expected = Counter(event["name"] for event in trace.events)
    table = json.loads(cli("table", path, "--format", "json").stdout)["rows"]
    assert {row["name"]: row["calls"] for row in table} == expected
    script = "import sys, torchwhy; print(sorted(torchwhy.load(sys.argv[1]).events.thread_ids))"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "['-1', '-2']\n"
