"""Every string of a run folder, a job of ranks and a snapshot is made hostile, and stays text in every output."""

import csv
import gzip
import json
import pickle
import re
import shutil
from pathlib import Path

import pytest
from in_process import invoke
from markdown_it import MarkdownIt
from ranks import play, write
from support import ROOT

STORED_RUN = ROOT / "tests" / "fixtures" / "runs" / "format-1"
HOSTILE = "=EVIL\x1b[2J\x07\x9b\u202e\r\n[/bold]<img src=x>![a](b) | **c** {0} %s "
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
# Changing these would only make the input unreadable.
STRUCTURE = {"ph", "cat", "kind", "trace", "log", "snapshot", "action", "state", "stage"}
KNOWN_NAMES = re.compile(r"ProfilerStep|enumerate|cuda|nccl|aten::(?!relu)|\[memory]")


def tainted(value, key=None):
    if isinstance(value, dict):
        return {HOSTILE + name if name.endswith(".py") else name: tainted(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [tainted(each, key) for each in value]
    return (
        HOSTILE + value if isinstance(value, str) and key not in STRUCTURE and not KNOWN_NAMES.match(value) else value
    )


def taint(folder):
    for path in folder.glob("*.json*"):
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        path.write_text(json.dumps(tainted(json.loads(text))))
    return folder.rename(HOSTILE.replace("/", ""))


def run_folder():
    folder = shutil.copytree(STORED_RUN, Path("run"))
    index = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(index | {"notes": [{"code": "killed", "message": "Killed."}]}))
    variable, site = {"name": "x", "holds": "list", "bytes": 9}, {"file": "train.py", "line": 1, "source": "x"}
    failure = {"uses": {"other": 9}, "variables": [variable], "site": site}
    (folder / "rank0.out-of-memory.json").write_text(json.dumps(failure))
    return taint(folder)


def job_of_ranks():
    folder = taint(write(play(3, delay=lambda rank, step: 2000 * (rank == 2)), Path("ranks")))
    (folder / f"{folder.name}.json").write_text("{}")
    return folder


def snapshot():
    block = {"size": 1 << 20, "state": "active_allocated", "frames": [{"filename": "train.py", "line": 1}]}
    path = Path("snapshot.pickle")
    path.write_bytes(pickle.dumps(tainted({"segments": [{"address": 0, "total_size": 1 << 20, "blocks": [block]}]})))
    return path


def output_of(*arguments):
    done = invoke(*arguments)
    assert done.exit_code == 0 and not CONTROL.search(done.output), arguments
    return done.stdout


@pytest.mark.parametrize(
    ("make", "views"), [(run_folder, ["shape", "line", "memory"]), (job_of_ranks, ["kernel"]), (snapshot, ["memory"])]
)
def test_it_stays_text(tmp_path, monkeypatch, make, views):
    monkeypatch.chdir(tmp_path)
    path = make()
    output_of("report", path, "-o", "report.html")
    output_of("diff", STORED_RUN, path, "-o", "diff.html")
    assert not any("<img src=x" in Path(page).read_text(encoding="utf-8") for page in ("report.html", "diff.html"))
    assert "EVIL" in output_of("explain", path, "--json") and output_of("explain", path)
    for command in (["explain"], ["diff", STORED_RUN]):
        html = MarkdownIt("commonmark").enable("table").render(output_of(*command, path, "--format", "markdown"))
        assert not re.search("<img|<a |<strong>c", html)
    for view in views:
        output_of("table", path, "--by", view)
        text = output_of("table", path, "--by", view, "--format", "csv")
        assert "EVIL" in text and not any(cell[:1] == "=" for row in csv.reader(text.splitlines()) for cell in row)


def test_it_stays_text_in_an_error(cli, tmp_path):
    (tmp_path / "run.json").write_text(
        json.dumps({"format": 1, "ranks": [], "notes": tainted([{"code": "", "message": ""}])})
    )
    done = cli("explain", tmp_path)
    assert done.returncode == 2 and "EVIL" in done.stderr and not CONTROL.search(done.stderr)
