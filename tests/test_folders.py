import json
import os

import pytest
from builder import Loop, training_trace
from support import codes

import torchwhy
from torchwhy import TorchwhyError


def write(trace, path, age=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    os.utime(trace.write(path), (10**9 - age, 10**9 - age))


def test_the_cycles_of_one_process_are_analysed_together(tmp_path):
    for first in (2, 10):
        write(training_trace(steps=3, first=first), tmp_path / "logs" / f"host_100.17000{first}.pt.trace.json")
    result = torchwhy.explain(tmp_path)
    assert [(step.number, step.ms) for step in result.steps] == [(number, 1) for number in (2, 3, 4, 10, 11, 12)]
    assert result.health == []


@pytest.mark.parametrize("other", [{"pid": 200, "first": 10}, {"first": 0}], ids=["another process", "same steps"])
def test_of_separate_recordings_the_newest_is_read(tmp_path, other):
    write(training_trace(steps=5, **other), tmp_path / "worker.2.pt.trace.json", age=100)
    write(training_trace(steps=3), tmp_path / "worker.1.pt.trace.json")
    result = torchwhy.explain(tmp_path)
    assert (len(result.steps), codes(result)) == (3, ["several-recordings"])


def test_a_folder_of_ranks(tmp_path):
    for rank in range(3):
        write(training_trace(steps=3 + rank, rank=rank), tmp_path / f"{'cba'[rank]}.json")
    (tmp_path / "config.json").write_text("{}")
    result = torchwhy.explain(tmp_path)
    assert (result.subject.rank, result.ranks.count, codes(result)) == (0, 3, ["files-skipped"])
    assert len(torchwhy.explain(tmp_path, rank=2).steps) == 5
    with pytest.raises(TorchwhyError, match="no rank 3: it has 0, 1, 2"):
        torchwhy.explain(tmp_path, rank=3)


@pytest.mark.parametrize(("path", "words"), [(".", "holds no profiler trace"), ("gone.json", "does not exist")])
def test_nothing_to_read(cli, path, words):
    done = cli("explain", path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr


def test_a_model_on_a_device_that_cannot_be_traced_gets_no_verdict(tmp_path):
    run = Loop(gpu=None).repeat(lambda job: job.run("aten::mm", 500)).write_run(tmp_path)
    index = json.loads((run / "run.json").read_text())
    assert torchwhy.explain(run).verdict == "compute"
    index["ranks"][0]["notes"] = [{"code": "untraced-device", "message": "The model is on mps."}]
    (run / "run.json").write_text(json.dumps(index))
    assert torchwhy.explain(run).verdict == "unknown"
