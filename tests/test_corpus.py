"""Real traces that other people published. These run when TORCHWHY_CORPUS names their folder."""

import csv
import gzip
import os
import re
from pathlib import Path

import pytest
from support import rows

import torchwhy
from torchwhy import TorchwhyError

INDEX = Path(os.environ.get("TORCHWHY_CORPUS", "unset")) / "index.tsv"
ENTRIES = list(csv.DictReader(INDEX.read_text().splitlines(), delimiter="\t")) if INDEX.exists() else []
ENTRIES = [entry for entry in ENTRIES if not entry["path"].startswith("memory-snapshots/")]
NOT_TRACES = ("not-a-trace/", "odd/empty")
UNITS_US = {"us": 1, "ms": 1e3, "s": 1e6}


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["path"])
def test_every_trace_gets_the_expected_answer(corpus, entry):
    if entry["path"].startswith(NOT_TRACES):
        with pytest.raises(TorchwhyError, match=r"Pass the file|Record while"):
            torchwhy.load(corpus / entry["path"])
        return
    trace = torchwhy.load(corpus / entry["path"])
    result = torchwhy.explain(trace)
    assert sum(result.ledger_ms.values()) == pytest.approx(result.step_ms)
    if entry["device_events"]:
        assert result.device.events == int(entry["device_events"])
        assert result.device.busy_ms == pytest.approx(float(entry["device_busy_ms"]), abs=1e-7)
    if entry["verdict"]:
        assert result.verdict in entry["verdict"].split("|")
    assert str(result) and result._repr_html_()
    assert sum(torchwhy.table(trace, tree=True).columns["self_cpu_share"]) == pytest.approx(1)
    assert trace.host.height == len(trace.events.host)


def test_all_four_printed_tables_agree(corpus):
    compared = {}
    for printed in corpus.glob("*/*.key_averages.txt"):
        ours = rows(torchwhy.table(printed.with_name(printed.name.replace(".key_averages.txt", ".json.gz"))))
        for row in printed_rows(printed):
            if row["CPU total"] == "0.000us":
                continue  # a kernel, or a label's second row
            (name,) = (
                n for n in ours if n == row["Name"] or (row["Name"].endswith("...") and n.startswith(row["Name"][:-3]))
            )
            side = "XPU" if "Self XPU" in row else "CUDA"
            assert ours[name][0] == int(row["# of Calls"])
            for us, column in zip(
                ours[name][1:], ["Self CPU", "CPU total", f"Self {side}", f"{side} total"], strict=True
            ):
                number, unit = re.fullmatch(r"([\d.]+)(\w+)", row[column]).groups()
                assert us / UNITS_US[unit] == pytest.approx(float(number), abs=0.00051), (printed.name, name, column)
            compared[printed] = True
    assert len(compared) == 4


def printed_rows(path):
    titles = []
    for line in path.read_text().splitlines():
        cells = re.split(r"\s{2,}", line.strip())
        if cells[0] == "Name":
            titles = cells
        elif len(cells) == len(titles) and not line.startswith("---"):
            yield dict(zip(titles, cells, strict=True))


@pytest.mark.parametrize(
    "name", ["tracelens/mi300_resnet_act_checkpoint", "kvcache-l40s/before", "luatil-compile/1_compile_bs4"]
)
def test_a_real_trace_cut_anywhere_keeps_its_verdict_or_has_none(corpus, tmp_path, name):
    text = gzip.decompress((corpus / f"{name}.json.gz").read_bytes())
    verdicts = set()
    for share in range(10, 101, 3):
        (tmp_path / "cut.json").write_bytes(text[: len(text) * share // 100])
        verdicts.add(torchwhy.explain(tmp_path / "cut.json").verdict)
    assert verdicts == {"unknown", torchwhy.explain(corpus / f"{name}.json.gz").verdict}


def test_a_folder_of_real_ranks(corpus):
    result = torchwhy.explain(corpus / "param" / "dlrm_8ranks", rank=7)
    assert (result.ranks.count, result.subject.rank, result.device.events) == (8, 7, 262)


def test_nanosecond_epoch_times_nest_exactly(corpus):
    host = torchwhy.load(corpus / "hta" / "ns_resolution_ondemand.json.gz").host
    calls = host.filter(name="cudaLaunchKernel")
    assert calls["parent"].null_count() == 0


def test_windows_paths_come_through_whole(corpus):
    names = torchwhy.load(corpus / "odd" / "windows_invalid_backslashes.json.gz").frames["name"].unique().to_list()
    assert r"torch\nn\modules\linear.py(113): forward" in names
    assert all(name.isprintable() for name in names)
