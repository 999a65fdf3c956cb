"""Files as they really are: any layout, broken by their writer, or cut off."""

import bz2
import contextlib
import gzip
import json
import lzma
import os
import random
import subprocess
import sys
import zlib

import pytest
from builder import TraceBuilder, random_trace, training_trace
from support import codes, ledger_us, rows

import torchwhy
from torchwhy import TorchwhyError


@pytest.fixture
def saved(tmp_path):
    def save(content, name="saved.json"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def reserialised(text, **options):
    return json.dumps(json.loads(text), **options)


LAYOUTS = {
    "one line": lambda text: reserialised(text, separators=(",", ":")),
    "indented": lambda text: reserialised(text, indent=4),
    "sorted keys": lambda text: reserialised(text, sort_keys=True),
    "events first": lambda text: json.dumps(dict(reversed(json.loads(text).items()))),
    "crlf and bom": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "trailing comma": lambda text: text.replace("}\n  ],", "},\n  ],"),
    "gzip under another name": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("layers", [3, 1000], ids=["small", "many chunks"])
def test_the_layout_changes_nothing(saved, layout, layers):
    text = training_trace(layers=layers).text()
    expected = torchwhy.explain(saved(text))
    assert (expected.device.events, expected.verdict, expected.health) == (4 * layers, "input", [])
    assert torchwhy.explain(saved(LAYOUTS[layout](text), "other é.json")) == expected


def test_plain_text_named_gz_is_read(saved):
    assert torchwhy.explain(saved(training_trace().text(), "unpacked.json.gz")).verdict == "input"


def test_a_bare_array_is_read(saved):
    events = json.loads(training_trace().text())["traceEvents"]
    assert torchwhy.explain(saved(json.dumps(events))).step_ms == 1


def test_several_cores_and_a_pipe_give_the_same_answer(saved, cli):
    path = saved(training_trace(layers=4000).text())
    from_pipe = cli("explain", "/dev/stdin", "--json", input=path.read_text())
    assert json.loads(from_pipe.stdout)["device"] == {"events": 16000, "busy_ms": 0.24}
    assert cli("explain", path, "--json").stdout == from_pipe.stdout


@pytest.mark.parametrize("seed", range(25))
def test_order_and_clock_change_nothing(explain, seed):
    rng = random.Random(seed)
    trace = random_trace(rng)
    expected = explain(trace)
    rng.shuffle(trace.events)
    shift = rng.choice([7_900_000_000_000, 1_712_000_000_000_001])  # the second is past a float's precision
    for event in trace.events:
        event["ts"] += shift
    shuffled = explain(trace)
    assert (ledger_us(shuffled), shuffled.steps) == (ledger_us(expected), expected.steps)


def test_objects_and_seams_inside_an_event_do_not_split_it(saved):
    trace = training_trace(layers=700)
    for event in trace.events:
        event["args"]["notes"] = [{"name": "a", "text": '}, {"ph": "X"}, {"'}, {"name": "b"}, {"ts": [{}]}]
    result = torchwhy.explain(saved(reserialised(trace.text(), sort_keys=True)))
    assert (result.device.events, result.health) == (2800, [])


BROKEN_NAMES = {
    "quote": (b'a"b', 'a"b'),
    "json in a name": (b'{"d": "cpu", "e": "f"}(0): <module>', '{"d": "cpu", "e": "f"}(0): <module>'),
    "backslashes": (rb"C:\Users\torch\nn\linear.py", r"C:\Users\torch\nn\linear.py"),
    "ends in a backslash": (b"C:\\dir\\", "C:\\dir\\"),
    "newline": (b"a\nb", "ab"),
    "tab": (b"a\tb", "a b"),
    "control byte": (b"a\x01b", "ab"),
    "not utf-8": (b"a\xffb", "a\ufffdb"),
}


@pytest.mark.parametrize("fault", BROKEN_NAMES)
@pytest.mark.parametrize("position", [0, 20, -1])
def test_a_broken_name_is_mended(saved, fault, position):
    raw, mended = BROKEN_NAMES[fault]
    trace = training_trace()
    trace.events.insert(position % len(trace.events) + (position < 0), trace.label("NAME", 10, 20).events.pop())
    table = torchwhy.table(saved(trace.text().encode().replace(b"NAME", raw)))
    assert rows(table)[mended][:3] == [1, 10, 10]
    assert (rows(table)["aten::mm"][0], codes(table)) == (12, ["repaired"])


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ("", "repaired"),
        ("inf", "repaired"),
        ("-nan", "repaired"),
        ('"a"b"', "arguments-lost"),
        ("hello", "arguments-lost"),
    ],
)
def test_a_broken_argument_keeps_the_event_and_its_link(saved, value, code):
    text = training_trace().text()
    result = torchwhy.explain(
        saved(text.replace('"correlation"', f'"Process Group Description": {value}, "correlation"'))
    )
    assert (ledger_us(result), codes(result)) == (ledger_us(torchwhy.explain(saved(text))), [code])


def test_backslashes_that_look_like_escapes_stay_backslashes(saved):
    trace = training_trace().frame("NAME", 0, 900)
    path = saved(trace.text().replace("NAME", r"torch\nn\functional.py(3): relu"))
    assert torchwhy.load(path).frames["name"].to_list() == [r"torch\nn\functional.py(3): relu"]


def test_broken_and_secret_metadata_is_never_read(saved):
    text = training_trace().text().replace('"schemaVersion"', '"token": "hf_secret"b\\d", "k": hello, "schemaVersion"')
    result = torchwhy.explain(saved(text.replace('"test"', '"a"b.json"')))
    assert (result.subject.name, result.health) == ("Test GPU", [])
    assert "secret" not in result.to_json()


@pytest.mark.parametrize("bad", ['"ts": null', '"ts": 1e300', '"ts": "soon"', '"ts": [', '"ts": 99999999999999999999'])
def test_an_event_without_a_time_is_dropped_and_counted(saved, bad):
    text = training_trace().label("odd", 5.5, 6).label("last", 7, 8).text().replace('"ts": 5.5', bad)
    result = torchwhy.explain(saved(text))
    assert (result.step_ms, codes(result)) == (1, ["events-dropped"])
    assert "1 event " in result.health[0].message


@pytest.mark.parametrize("seed", range(40))
def test_a_cut_file_keeps_every_whole_event(saved, seed):
    text = training_trace().text()
    cut = random.Random(seed).randrange(text.index("aten::mm") + 200, len(text))
    trace = torchwhy.load(saved(text[:cut]))
    assert len(trace.host) + len(trace.device) == text[:cut].count("\n  }")
    assert codes(trace) == ["truncated"]
    assert torchwhy.explain(trace).verdict in ("input", "unknown")


def test_a_cut_gzip_keeps_what_can_be_unpacked(saved):
    packed = gzip.compress(training_trace(layers=2000).text().encode())[:-3000]
    whole_events = zlib.decompressobj(31).decompress(packed).count(b"\n  }")
    trace = torchwhy.load(saved(packed))
    assert (len(trace.host) + len(trace.device), codes(trace)) == (whole_events, ["truncated"])


def test_a_gpu_trace_cut_before_its_kernels_is_not_read_as_a_cpu_job(saved):
    trace = training_trace()
    trace.events.sort(key=lambda event: event["cat"] in ("kernel", "cuda_runtime"))
    text = trace.text()
    assert torchwhy.explain(saved(text[: text.index("cuda_runtime")])).verdict == "unknown"


@pytest.mark.parametrize("seed", range(60))
def test_random_damage_gives_an_answer_or_a_refusal(saved, seed):
    rng = random.Random(seed)
    data = bytearray(random_trace(rng).text().encode())
    for _ in range(rng.randint(1, 30)):
        at = rng.randrange(len(data))
        data[at : at + rng.randint(0, 9)] = rng.choice(
            [b'"', b"}", b"{", b"]", b"\\", b"\0", b"-", b"9" * 20, b"e9", b""]
        )
    try:
        result = torchwhy.explain(saved(bytes(data)))
    except TorchwhyError as refusal:
        assert "saved.json" in str(refusal)
    else:
        assert sum(result.ledger_ms.values()) == pytest.approx(result.step_ms)
        assert str(torchwhy.table(saved(bytes(data)), tree=True))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b'{"schema": "1.0.1", "nodes": []}', "Execution Trace"),
        (b"[[1, 2, 3, 4]]", "memory timeline"),
        (b'{"lr": 0.1}', "traceEvents"),
        (b'{"traceEvents": []}', "no operators"),
        (b'[{"ph": "X", "cat": "v8", "name": "gc", "ts": 1, "dur": 1}]', "not from PyTorch"),
        (b"import torch\n", "torchwhy run"),
        (b"\x1f\x8b\x08\x00", "cut off"),
        ('{"traceEvents": []}'.encode("utf-16"), "UTF-16"),
        (b"[" * 100_000, "memory timeline"),
        (bytes(range(256)), "not a profiler trace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_get_one_line_and_status_2(saved, cli, content, words):
    done = cli("explain", saved(content))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


def test_an_endless_event_is_refused(saved):
    path = saved(gzip.compress(b'{"traceEvents": [{"name": "' + b"a" * (140 << 20), compresslevel=1))
    with pytest.raises(TorchwhyError, match="limit"):
        torchwhy.load(path)


@pytest.mark.parametrize(("depth", "refused"), [(400, False), (100_000, True)])
def test_the_limit_of_nesting(saved, depth, refused):
    path = saved(training_trace().text().replace('"Input Dims"', f'"x": {"[" * depth}{"]" * depth}, "Input Dims"', 1))
    with pytest.raises(TorchwhyError, match="nests over 500 deep") if refused else contextlib.nullcontext():
        assert torchwhy.explain(path).health == []


def test_the_limits_of_size(saved):
    path = saved(training_trace().text())
    os.truncate(path, 65 << 30)  # a hole, which takes no room
    with pytest.raises(TorchwhyError, match="over 64 GiB"):
        torchwhy.load(path)


def test_old_categories_and_string_ids(saved):
    text = training_trace().text().replace('"tid": 7', '"tid": "stream 7"').replace('"tid": 100', '"tid": "100"')
    for new, old in {
        "cpu_op": "Operator",
        "user_annotation": "Operator",
        "cuda_runtime": "Runtime",
        "kernel": "Kernel",
    }.items():
        text = text.replace(f'"cat": "{new}"', f'"cat": "{old}"')
    assert torchwhy.explain(saved(text, "old.json")) == torchwhy.explain(saved(training_trace().text()))


def test_the_external_id_links_only_where_there_is_no_correlation(saved):
    text = training_trace().text()
    expected = torchwhy.explain(saved(text))
    assert torchwhy.explain(saved(text.replace('"correlation"', '"External id"'))) == expected
    assert torchwhy.explain(saved(text.replace('"correlation"', '"External id": 1, "correlation"'))) == expected


def test_ranks_merged_into_one_file_are_told_apart(tmp_path):
    merged = TraceBuilder()
    for pid, device, lag in ((100, 0, 0), (200, 1, 300)):
        rank = TraceBuilder(pid=pid).step(0, 0, 1000).op("aten::mm", lag, lag + 10)
        merged.events += rank.launch(lag, lag + 10, (lag + 10, 1000), device=device).events
    path = merged.write(tmp_path)
    assert [ledger_us(torchwhy.explain(path, rank=rank))["compute"] for rank in (0, 1)] == [990, 690]
    assert (torchwhy.explain(path).ranks.count, torchwhy.explain(path).device.events) == (2, 2)


def test_the_import_is_cheap():
    code = "import sys, torchwhy; print([m for m in ('numpy', 'polars', 'torch', 'msgspec') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
