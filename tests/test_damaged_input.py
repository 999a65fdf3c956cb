"""Packed, cut and edited inputs, and paths that lead nowhere: a clear error, or an answer that says what it lacks."""

import gzip
import json
import random
import shutil
import tarfile

import pytest
from builder import TraceBuilder, training_trace
from ranks import play, write
from support import GPU_FIXTURES, ROOT, codes
from test_memory import Heap

import torchwhy
from torchwhy import TorchwhyError, progress

LIGHT, DETAIL, LOG = "rank0.light0.json.gz", "rank0.detail0.json.gz", "rank0.detail0.log.json"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(ROOT / "tests" / "fixtures" / "runs" / "format-1", tmp_path / "run")


def cut(path, share):
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * share)])


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(("file", "share"), [("run.json", 0), ("run.json", 0.5), (LIGHT, 0)])
def test_a_run_without_its_index_or_its_timings_names_the_file(run, file, share):
    cut(run / file, share)
    with pytest.raises(TorchwhyError, match=file):
        torchwhy.explain(run)


@pytest.mark.parametrize(("file", "share"), [(LOG, 0.5), (DETAIL, 0), (LIGHT, 0.9), (DETAIL, 0.3)])
def test_a_run_with_another_file_cut_keeps_its_answer_and_has_a_note(run, file, share):
    whole = torchwhy.explain(run)
    cut(run / file, share)
    result = torchwhy.explain(run)
    assert (result.verdict, result.step_ms) == (whole.verdict, whole.step_ms)
    assert codes(whole) == [] and {"truncated", "no-detail"} & set(codes(result))


@pytest.mark.parametrize(
    "change",
    [
        lambda index: index.update(format="1"),
        lambda index: index["ranks"][0]["windows"][0].update(trace="../trace.json"),
        lambda index: index["ranks"][0]["windows"][0].pop("start_ns"),
        lambda index: index.pop("format"),
        lambda index: index["ranks"][0].update(world_size=10**400),
        lambda index: index["ranks"][0]["facts"].update(cores=10**400),
    ],
    ids=["quoted format", "file outside", "no start", "no format", "world size", "cores"],
)
def test_a_badly_edited_index_is_refused(run, change):
    edit(run / "run.json", change)
    with pytest.raises(TorchwhyError, match=r"run\.json is damaged"):
        torchwhy.explain(run, price=1)


def test_an_impossible_size_in_the_report_of_running_out_is_refused(run):
    (run / "rank0.out-of-memory.json").write_text(json.dumps({"uses": {"other": 10**400}}))
    with pytest.raises(TorchwhyError, match="is damaged"):
        str(torchwhy.explain(run))


def test_an_impossible_allocation_leaves_the_verdict(explain):
    def step(job):
        job.layers()
        job.free(job.make(2**42))

    assert explain(Heap().repeat(step, 1)).verdict == "compute"


def test_an_archive_of_traces_is_not_read_as_one_trace(tmp_path):
    with tarfile.open(tmp_path / "ranks.tar.gz", "w:gz") as archive:
        archive.add(write(play(2), tmp_path / "ranks"), "ranks")
    with pytest.raises(TorchwhyError, match="archive"):
        torchwhy.explain(tmp_path / "ranks.tar.gz")


def test_traces_joined_end_to_end_are_not_read_as_one_trace(tmp_path):
    (tmp_path / "all.json").write_text("".join(trace.text() for trace in play(2)))
    with pytest.raises(TorchwhyError):
        torchwhy.explain(tmp_path / "all.json")


def test_device_work_that_a_cut_took_with_its_launches_is_not_idle_time(tmp_path):
    trace = TraceBuilder(gpu="GPU").op("custom::model", 0, 50).label("request", 0, 10_000)
    trace.kernel(100, 1000, "first").kernel(1000, 10_000, "second").call("cudaDeviceSynchronize", 60, 10_000)
    path = trace.write(tmp_path)
    assert torchwhy.explain(path).verdict == "compute"
    path.write_text(trace.text().partition("second")[0])
    assert torchwhy.explain(path).verdict == "unknown"


def start_of(name, length, folder):
    (folder / "cut.json").write_bytes(gzip.decompress((GPU_FIXTURES / name).read_bytes())[:length])
    return folder / "cut.json"


def test_a_step_whose_graph_launch_was_cut_off_has_no_verdict(tmp_path):
    assert torchwhy.explain(start_of("compute_graph.json.gz", 8415, tmp_path)).verdict == "unknown"


def test_a_trace_cut_after_its_cold_step_is_not_slower_than_itself(tmp_path):
    name = "overhead_matmul.json.gz"
    assert torchwhy.diff(GPU_FIXTURES / name, start_of(name, 7989, tmp_path)).verdict in ("same", "unclear")


def test_an_export_does_not_make_a_cut_file_whole(tmp_path):
    path = start_of("compute_compiled.json.gz", 77_400, tmp_path)
    assert torchwhy.explain(torchwhy.export(path, tmp_path)).verdict == torchwhy.explain(path).verdict == "unknown"


def test_an_empty_path_is_not_the_current_folder(cli, tmp_path):
    training_trace().write(tmp_path)
    assert cli("explain", "").returncode == 2
    assert cli("diff", "", "", "--fail-if-slower", 5).returncode == 2


@pytest.mark.parametrize("name", ["latest", "~no-such-user.json"])
def test_a_side_that_leads_nowhere_is_said_not_to_exist(run, monkeypatch, name):
    monkeypatch.chdir(run.parent)
    (run.parent / "latest").symlink_to("deleted")
    with pytest.raises(TorchwhyError, match="does not exist"):
        torchwhy.diff(name, run)


def test_a_scheduler_that_ends_before_it_has_a_worker_is_an_error(tmp_path, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr("torchwhy.api.workers.CONNECT_SECONDS", 2)
    folder = write(play(2), tmp_path / "ranks")
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        listening = progress.listener.set(lambda task, _: "Waiting" in task and cluster.close())
        try:
            with pytest.raises(TorchwhyError):
                torchwhy.explain(folder, cluster=cluster.scheduler_address)
        finally:
            progress.listener.reset(listening)


@pytest.mark.parametrize("name", ["overhead_matmul.json.gz", "compute_graph.json.gz", "input_loader.json.gz"])
def test_a_real_trace_cut_anywhere_gives_its_own_answer_or_none(tmp_path, name):
    whole, length = torchwhy.explain(GPU_FIXTURES / name), len(gzip.decompress((GPU_FIXTURES / name).read_bytes()))
    for end in random.Random(0).sample(range(length // 2, length), 15):
        result = torchwhy.explain(start_of(name, end, tmp_path))
        assert "truncated" in codes(result)
        if result.verdict != "unknown":
            assert (result.verdict, result.step_ms) == (whole.verdict, pytest.approx(whole.step_ms, rel=0.25))
