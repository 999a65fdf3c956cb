"""What `report` and `export` write, and what they refuse to."""

import random
import shutil
import subprocess
import sys

import pytest
from builder import random_trace, training_trace
from support import ROOT

import torchwhy
from torchwhy.api import recording
from torchwhy.api.export import export
from torchwhy.api.report import report


@pytest.mark.parametrize(("command", "default"), [("report", "job.report.html"), ("export", "job.perfetto.json")])
def test_commands_say_where_they_wrote(cli, tmp_path, command, default):
    trace = training_trace().write(tmp_path / "job.pt.trace.json")
    done = cli(command, trace)
    assert done.returncode == 0 and default in done.stdout and (tmp_path / default).stat().st_size > 1000
    done = cli(command, trace, "--steps", "9", "-o", "never")
    assert done.returncode == 2 and "no step 9" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted([default, trace.name])


@pytest.mark.parametrize("write", [lambda source, path: report(source).save(path), export])
def test_the_input_is_never_overwritten(tmp_path, write):
    run = shutil.copytree(ROOT / "tests/fixtures/runs/format-1", tmp_path / "run")
    trace = training_trace().write(tmp_path)
    (link := tmp_path / "link.html").symlink_to(trace)
    before = {path: path.read_bytes() for path in [trace, *run.iterdir()]}
    for source, target in [(trace, trace), (trace, link), (torchwhy.load(trace), trace), (run, run / "run.json")]:
        with pytest.raises(torchwhy.TorchwhyError, match="never overwritten"):
            write(source, target)
    with pytest.raises(torchwhy.TorchwhyError, match="Cannot write"):
        write(trace, trace / "below-a-file")
    assert write(run, tmp_path / "new" / "out").is_file() and write(run, tmp_path).name.startswith("run.")
    assert before == {path: path.read_bytes() for path in before}


def test_explain_loads_nothing_of_the_report(tmp_path):
    script = "import sys, torchwhy; str(torchwhy.explain(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, training_trace().write(tmp_path)], text=True)
    assert "jinja2" not in loaded and "results.report" not in loaded


def test_an_explanation_shows_the_page_while_its_trace_is_there(tmp_path):
    path = training_trace().write(tmp_path)
    result = torchwhy.explain(path, steps="1-2")
    assert result._repr_html_() == report(path, steps="1-2")._repr_html_()
    path.unlink()
    assert result.summary in result._repr_html_() and "<canvas" not in result._repr_html_()


def test_a_report_that_cannot_be_written_does_not_cost_the_answer(tmp_path):
    import torch

    with recording.profile(tmp_path / "good") as good:
        torch.ones(8, 8).sum()
    with recording.profile(tmp_path / "bad") as bad:
        torch.ones(8, 8).sum()
    (tmp_path / "bad" / "report.html").symlink_to("run.json/impossible")
    assert bad.explain().step_ms > 0 and not (tmp_path / "bad" / "report.html").exists()
    assert good.explain().summary in (tmp_path / "good" / "report.html").read_text()


def test_any_trace_gets_a_report(tmp_path):
    for seed in range(25):
        made = report(random_trace(random.Random(seed)).write(tmp_path))
        assert made.html.count("Show me</button>") == len(made.explanation.findings), seed


def test_real_traces_get_small_reports(corpus):
    for name in ("tracelens/xdit_sd3.5", "odd/windows_invalid_backslashes", "tracelens/mi210_gpu_only"):
        assert 50_000 < len(report(corpus / f"{name}.json.gz").html) < 5e6


WRITERS = {"report": lambda source, path: report(source).save(path), "export": export}


@pytest.mark.parametrize(("kind", "other"), [("report", "export"), ("export", "report")])
def test_only_an_output_of_the_same_kind_is_replaced(tmp_path, kind, other):
    trace, write = training_trace().write(tmp_path), WRITERS[kind]
    theirs = {
        "train.py": b"print(1)",
        "__init__.py": b"",
        "mine.report.html": b"<!doctype html><title>torchwhy report</title>",
        "mine.perfetto.json": trace.read_bytes(),
        "broken.gz": b"\x1f\x8b\x08 not gzip at all",
        "other": WRITERS[other](trace, tmp_path / "other").read_bytes(),
        "diff.html": torchwhy.diff(trace, trace).to_html().encode(),
    }
    for name, content in theirs.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(torchwhy.TorchwhyError, match="not overwritten"):
            write(trace, tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    for name in ("ours", "ours.gz"):
        assert write(trace, tmp_path / name) == write(trace, tmp_path / name)


@pytest.mark.parametrize("command", ["report --steps 1", "export", "diff job.json"])
def test_a_trailing_slash_names_a_folder(cli, tmp_path, command):
    done = cli(*command.split(), training_trace().write(tmp_path / "job.json"), "-o", "new/deep/")
    assert done.returncode == 0 and "(0.0 " not in done.stdout
    assert len(list((tmp_path / "new" / "deep").iterdir())) == 1
