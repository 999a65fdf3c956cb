"""However a recorded trace is written down, each command gives the same whole answer."""

import gzip
import json
import random
from decimal import Decimal

import msgspec
import pytest
from builder import TraceBuilder
from support import GPU_FIXTURES, codes
from xopen import xopen

import torchwhy

TRACES = ["input_loader", "compute_graph", "transfer_pageable"]
encode = msgspec.json.Encoder(decimal_format="number").encode


def text_of(name):
    return gzip.decompress((GPU_FIXTURES / f"{name}.json.gz").read_bytes())


def answers(path):
    tables = [torchwhy.table(path, by=view) for view in ("operator", "kernel")]
    return [result.to_json() for result in (torchwhy.explain(path), *tables)]


def rewritten(text, rng):
    """With its events and keys in another order, on another clock, and indented otherwise."""

    def shuffled(items):
        return rng.sample(list(items), len(items))

    trace = json.loads(text, parse_float=Decimal, object_pairs_hook=lambda pairs: dict(shuffled(pairs)))
    later = rng.randrange(10**12)
    trace["traceEvents"] = [event | {"ts": event["ts"] + later} for event in shuffled(trace["traceEvents"])]
    return msgspec.json.format(encode(trace), indent=rng.choice([-1, 1, 4]))


@pytest.mark.parametrize(("name", "suffix"), list(zip(TRACES, ["zst", "bz2", "xz"], strict=True)))
def test_order_clock_layout_and_compression_change_nothing(tmp_path, name, suffix):
    original, path = GPU_FIXTURES / f"{name}.json.gz", tmp_path / f"my tracé.{suffix}"
    with xopen(path, "wb", threads=0) as file:
        file.write(b"\xef\xbb\xbf" + rewritten(text_of(name), random.Random(name)).replace(b"\n", b"\r\n"))
    assert answers(path) == answers(original)
    assert torchwhy.diff(original, path).ratio == 1
    assert torchwhy.report(path).explanation == torchwhy.explain(original)
    assert answers(torchwhy.export(path, tmp_path))[1:] == answers(torchwhy.export(original, tmp_path))[1:]


@pytest.mark.parametrize("name", TRACES)
def test_a_cut_anywhere_is_noted_and_gives_the_same_verdict_or_none(tmp_path, name):
    text, path = text_of(name), tmp_path / "cut.json"
    verdict = torchwhy.explain(GPU_FIXTURES / f"{name}.json.gz").verdict
    for length in random.Random(name).sample(range(len(text) // 4, len(text)), 15):
        path.write_bytes(text[:length])
        result = torchwhy.explain(path)
        assert "truncated" in codes(result) and result.verdict in (verdict, "unknown"), length


def test_rows_of_equal_time_do_not_take_their_order_from_the_file(tmp_path):
    trace = TraceBuilder()
    for size in (8, 16):
        shapes = {"Input Dims": [[size, size]] * 2, "Input type": ["float"] * 2}
        trace.op("aten::mm", 100 * size, 100 * size + 50, tid=size, **shapes)
    forwards = torchwhy.efficiency(trace.write(tmp_path)).to_csv()
    trace.events.reverse()
    assert torchwhy.efficiency(trace.write(tmp_path)).to_csv() == forwards
