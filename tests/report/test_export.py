import gzip
import json
import random
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import pairwise

import pytest
from builder import TraceBuilder, random_trace, training_trace
from support import GPU_FIXTURES, ROOT, codes, ledger_us

import torchwhy
from torchwhy.api.export import export


def exported(source, folder, **options):
    text = export(source, folder / "out.json", **options).read_bytes().decode()
    return json.loads(text, parse_float=Decimal, parse_constant=pytest.fail)["traceEvents"]


def tracks(events):
    """The slices of each track, by its title or else its ids."""
    titles = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    found = defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        found[titles.get(track := (event["pid"], event["tid"]), track)].append(event)
    return found


def test_any_export_keeps_its_events_hides_no_kernel_and_has_a_ledger_that_adds_up(tmp_path):
    for seed in range(25):
        trace = random_trace(random.Random(seed))
        events, result = exported(path := trace.write(tmp_path), tmp_path), torchwhy.explain(path)
        ours = [event for event in events if event["ph"] == "X" and event["cat"] != "torchwhy"]
        assert [e | {"tid": 0} for e in ours] == [e | {"tid": 0} for e in trace.events], seed
        for title, slices in tracks(events).items():
            if slices[0]["cat"] in ("kernel", "gpu_memcpy", "torchwhy"):
                spans = sorted((event["ts"], event["ts"] + event["dur"]) for event in slices)
                assert all(end <= start for (_, end), (start, _) in pairwise(spans)), (seed, title)
        (ledger,) = (slices for title, slices in tracks(events).items() if "Ledger" in title)
        assert float(sum(e["dur"] for e in ledger)) == pytest.approx(1000 * sum(step.ms for step in result.steps))
        assert torchwhy.explain(tmp_path / "out.json").ledger_ms == result.ledger_ms, seed


def crossing(slices):
    spans = [(event["ts"], event["ts"] + event["dur"]) for event in slices]
    return [(one, other) for one in spans for other in spans if one[0] < other[0] < one[1] < other[1]]


def test_no_slice_partly_overlaps_another_and_none_loses_time(tmp_path):
    def time_by_name(events):
        return {name: sum(e["dur"] for e in events if e["name"] == name) for name in {e["name"] for e in trace.events}}

    for seed in range(60):
        rng, trace = random.Random(seed), TraceBuilder(gpu="GPU").launch(0, 1, (1, 2, "gemm"))
        for n in range(rng.randrange(25)):
            start, end = sorted(rng.sample(range(1, 30), 2))
            category = rng.choice(["python_function", "user_annotation", "cpu_op", "gpu_user_annotation"])
            trace.add(category, f"span{n}", start, end, **({"tid": 7, "pid": 0} if "gpu" in category else {}))
        events = exported(path := trace.write(tmp_path), tmp_path)
        assert not any(map(crossing, tracks(events).values())), seed
        assert time_by_name(events) == time_by_name(trace.events), seed
        assert ledger_us(torchwhy.explain(tmp_path / "out.json")) == ledger_us(torchwhy.explain(path)), seed


def test_a_frame_that_opens_a_label_is_cut_there_and_the_label_stays(tmp_path):
    trace = TraceBuilder().frame("enter", 0, 10).add("user_annotation", "stage", 4, 50).op("aten::mm", 20, 30)
    (slices,) = (own for title, own in tracks(exported(trace.write(tmp_path), tmp_path)).items() if title[0] != "L")
    spans = [(event["name"], event["ts"], event["dur"]) for event in slices]
    assert spans == [("enter", 0, 4), ("enter", 4, 6), ("stage", 4, 46), ("aten::mm", 20, 10)]


def test_an_overlapping_kernel_takes_its_arrow_along(tmp_path):
    trace = TraceBuilder(gpu="GPU").launch(0, 5, (10, 30, "first"), (29, 50, "second"), (50, 60, "third"))
    trace.add("gpu_user_annotation", "stage", 20, 55, tid=7, pid=0).add("ac2g", "ac2g", 29, 29, tid=7, pid=0)
    trace.events[-1]["ph"] = "f"
    events = exported(trace.write(tmp_path), tmp_path)
    names = {title: [event["name"] for event in slices] for title, slices in tracks(events).items()}
    assert names[0, 7] == ["first", "third"] and names["stream 7 (labels)"] == ["stage"]
    (moved,) = tracks(events)["stream 7 (overlapping 1)"]
    assert [event["tid"] for event in events if event["ph"] == "f"] == [moved["tid"]]


def test_a_cut_keeps_the_kernels_that_its_steps_launched(tmp_path):
    trace = TraceBuilder(gpu="GPU").frame("train.py(1): main", 0, 400)
    for n in range(4):  # the device lags far behind
        trace.step(n, 100 * n, 100 * n + 100)
        trace.op(f"aten::op{n}", 100 * n + 10, 100 * n + 20, kernel=(1000 * n + 20, 1000 * n + 1020, f"kernel{n}"))
    events = [event for event in exported(trace.write(tmp_path), tmp_path, steps="1-2") if event["ph"] == "X"]
    assert {event["name"] for event in events if event["name"][-1].isdigit()} == {
        f"{name}{n}" for name in ("ProfilerStep#", "aten::op", "kernel", "Step ") for n in (1, 2)
    }
    assert (events[0]["name"], events[0]["ts"], events[0]["dur"]) == ("train.py(1): main", 100, 200)


def test_a_broken_file_comes_out_valid_and_without_its_metadata(tmp_path):
    trace = training_trace().frame("WINDOWS", 0, 5).op("QUOTES", 610, 611, size="NOTHING").op("BYTES", 612, 613)
    trace.header["host_name"] = "SECRET"
    text = trace.op("aten::cut", 0, 1).text().replace("WINDOWS", r"C:\work\net.py(1): f").replace("QUOTES", 'a "b"')
    path = tmp_path / "broken.json"
    path.write_bytes(text.replace('"NOTHING"', "nan").encode().replace(b"BYTES", b"x\xff")[:-80])
    names = Counter(event["name"] for event in exported(path, tmp_path))
    assert names["aten::mm"] == 12 and names[r"C:\work\net.py(1): f"] == names['a "b"'] == names["x\ufffd"] == 1
    assert "SECRET" not in (tmp_path / "out.json").read_text()
    assert codes(torchwhy.explain(tmp_path / "out.json")) == ["truncated", "lost-steps", "stacks-recorded"]


@pytest.mark.parametrize("offset", ["1700000000000000.123", "4458676423385.774"])
def test_times_too_fine_for_a_double_are_moved_towards_zero(tmp_path, offset):
    path = training_trace(offset_us=Decimal(offset)).write(tmp_path)
    events = exported(path, tmp_path)
    assert all(abs(event["ts"]) < 2**40 for event in events if "ts" in event)
    assert torchwhy.load(tmp_path / "out.json").events.origin_ns == torchwhy.load(path).events.origin_ns


def test_an_export_of_an_export_has_one_ledger(tmp_path):
    source = GPU_FIXTURES / "compute_training.json.gz"
    first = export(source, tmp_path / "first.json.gz")
    assert exported(first, tmp_path) and len(exported(first, tmp_path)) == len(
        json.loads(gzip.decompress(first.read_bytes()))["traceEvents"]
    )
    assert ledger_us(torchwhy.explain(first)) == ledger_us(torchwhy.explain(source))


def test_a_run_brings_its_source_lines(tmp_path):
    lines = tracks(exported(ROOT / "tests/fixtures/runs/format-1", tmp_path))["Source lines"]
    assert lines and all(".py:" in event["name"] for event in lines)


def test_one_rank_is_taken_from_a_merged_file(tmp_path):
    merged = training_trace(pid=100)
    merged.events += TraceBuilder(pid=200).op("aten::other", 0, 50).events
    names = {event["name"] for event in exported(merged.write(tmp_path), tmp_path, rank=1)}
    assert "aten::other" in names and not names & {"aten::mm", "gemm"}
