import json
import random
import shutil
from itertools import pairwise

import pytest
from builder import Loop, TraceBuilder, random_trace
from msgspec.structs import replace
from support import GPU_FIXTURES, ROOT

from torchwhy import TorchwhyError, diff, explain
from torchwhy.render.comparison_words import holder_rows
from torchwhy.results.diff.comparison import MemoryPart
from torchwhy.results.diff.finding_changes import finding_changes
from torchwhy.results.explanation import Finding, Where

SPLITS = ["by_cause", "by_phase", "by_line", "by_module", "by_operator"]
HOSTILE = "\x1b[2J<img src=x onerror=alert(1)>|[a](http://b)"


@pytest.fixture
def save(tmp_path):
    folders = (tmp_path / f"job{number}" for number in range(10_000))

    def saved(trace):
        (folder := next(folders)).mkdir()
        return trace.save(folder) if isinstance(trace, Loop) else trace.write(folder)

    return saved


def cpu_job(speed=1.0, planted=0.0, plant="python", rows=64, rng=None, **facts):
    """A step of 10 ms at speed 1. A plant adds a line, which moves the lines below it."""

    def took(us):
        return round(us * speed * (rng.gauss(1, 0.03) if rng else 1))

    def body(job):
        job.line(10, "y = model(x)")
        for _ in range(6):
            job.run("aten::mm", took(1000), host=0, **{"Input Dims": [[rows, 64], [64, 64]]})
        if planted:
            job.line(11, "check(y)")
            if plant == "python":
                job.wait(took(planted * 10_000))
            else:
                job.run("aten::sort", took(planted * 10_000), host=0)
        job.line(11 + bool(planted), "loss = y.softmax(0)")
        job.run("aten::softmax", took(3000), host=0)
        job.line(12 + bool(planted), "log(loss)")
        job.wait(took(1000))

    job = Loop(gpu=None).repeat(body, 8)
    job.facts = {"baseline_us": job.now // 8, "threads": 2, **facts}
    return job


def gpu_job(body, **options):
    return Loop(**options).repeat(body, 5)


def assert_adds_up(result):
    assert result.change_ms == pytest.approx(result.b.step_ms - result.a.step_ms)
    for parts in filter(None, (getattr(result, split) for split in SPLITS)):
        assert sum(part.a_ms for part in parts) == pytest.approx(result.a.step_ms, abs=1e-6)
        assert sum(part.b_ms for part in parts) == pytest.approx(result.b.step_ms, abs=1e-6)
        assert sum(part.change_ms for part in parts) == pytest.approx(result.change_ms, abs=1e-6)


def test_a_new_line_is_blamed_although_it_moves_the_others(save):
    result = diff(save(cpu_job()), save(cpu_job(planted=0.15)))
    assert (result.verdict, result.ratio, result.drift) == ("slower", pytest.approx(1.15), None)
    assert (result.blame.where.line, result.blame.where.source) == (11, "check(y)")
    assert [part.change_ms for part in result.by_line] == pytest.approx([1.5, 0, 0, 0], abs=1e-6)
    assert result.by_cause[0].name == "host"


def test_a_faster_machine_does_not_hide_a_slower_program(save):
    result = diff(save(cpu_job()), save(cpu_job(speed=0.85, planted=0.15, plant="operator")))
    assert result.measured_ratio < 1 and result.verdict == "slower"
    assert (result.ratio, result.drift) == pytest.approx((1.15, 0.85), abs=0.01)
    assert result.by_operator[0].name == "aten::sort"
    assert "put down to the machine" in result.remarks[0]
    assert_adds_up(result)


@pytest.mark.parametrize(("speed", "verdict"), [(1.001, "same"), (1.025, "same"), (1.2, "unclear"), (3, "slower")])
def test_a_change_in_everything_is_neither_blamed_on_a_line_nor_called_nothing(save, speed, verdict):
    result = diff(save(cpu_job()), save(cpu_job(speed)))
    assert (result.verdict, result.blame) == (verdict, None)
    assert result.ratio_range[0] <= result.ratio == pytest.approx(speed, 1e-3) and result.ratio <= result.ratio_range[1]


def with_baseline(run, steps_ms):
    manifest = json.loads((run / "run.json").read_text())
    steps = [round(ms * 1e6) for ms in steps_ms]
    manifest["ranks"][0] |= {"baseline_ns": steps, "baseline_total_ns": sum(steps)}
    (run / "run.json").write_text(json.dumps(manifest))
    return run


@pytest.mark.parametrize("speed", [1.3, 1.38, 1.45])
def test_the_same_work_on_a_slower_machine_passes_the_gate(save, speed):
    assert diff(save(cpu_job()), save(cpu_job(speed, planted=0.02))).verdict == "unclear"


def test_rare_long_steps_are_named_and_not_spread_over_the_lines(save):
    result = diff(save(cpu_job()), with_baseline(save(cpu_job()), ([10] * 49 + [310]) * 2))
    assert "In B, 2 of 100 steps" in result.remarks[0] and "adds 6.00 ms" in result.remarks[0]
    assert "alike" not in repr(result) and result.blame is None
    assert [part.change_ms for part in result.by_line] == pytest.approx([0, 0, 0, 6], abs=0.01)
    assert_adds_up(result)


def test_the_gate_on_a_drifting_machine(save):
    rng = random.Random(7)

    def run(**options):
        return save(cpu_job(rng.lognormvariate(0, 0.08), rng=rng, **options))

    plain = [run() for _ in range(21)]
    assert not any(diff(a, b).is_slower_by(5) for a, b in pairwise(plain))
    planted = [diff(a, run(planted=0.15, plant=rng.choice(["python", "operator"]))) for a in plain[:20]]
    assert sum(each.is_slower_by(5) and each.blame.where.source == "check(y)" for each in planted) >= 19


def test_several_runs_settle_what_one_cannot(save, tmp_path, cli):
    for side, speed in (("old", 1), ("new", 1.15)):
        for number, drift in enumerate((0.99, 1, 1.01, 1)):
            shutil.move(save(cpu_job(speed * drift)), tmp_path / side / f"run{number}")
    old, new = tmp_path / "old", tmp_path / "new"
    assert diff(old / "run1", new / "run1").verdict == "unclear"
    assert diff([old / "run1"] * 4, [new / "run1"] * 4).verdict == "unclear"
    result = diff(old, new)
    assert (result.verdict, len(result.a.runs_ms), len(result.b.runs_ms)) == ("slower", 4, 4)
    assert diff(old / "run*", sorted(new.iterdir())).ratio_range == result.ratio_range
    answer = json.loads(cli("diff", "old/run0", "new", "-a", "old/run1", "--json").stdout)
    assert len(answer["a"]["runs_ms"]) == 2


def test_a_wait_for_workers_that_absorbs_drift_is_no_slowdown(save):
    def job(compute):
        def body(job):
            with job.within("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", "user_annotation"):
                job.wait(20_000 - compute)
            job.run("aten::mm", compute)

        return Loop(gpu=None).repeat(body, 6)

    assert diff(save(job(16_000)), save(job(12_000))).verdict in ("same", "unclear")


def test_what_is_unlike_comes_first(save, cli):
    result = diff(save(cpu_job()), save(cpu_job(rows=128, threads=8)))
    assert [note.code for note in result.differences] == ["settings", "shapes"]
    assert "[64, 64], [64, 64] in A, and [128, 64]" in result.differences[1].message

    def body(job):
        job.run("aten::mm", 500)

    other = gpu_job(body, gpu="Tesla V100")
    other.header["distributedInfo"] = {"rank": 0, "world_size": 8}
    other.frame("train.py(1): main", 0, other.now)
    lines = cli("diff", save(gpu_job(body)), save(other)).stdout.splitlines()
    assert lines[:3] == [
        "! The hardware differs: NVIDIA H100 80GB HBM3 in A, Tesla V100 in B.",
        "! The world size differs: 1 rank in A, 8 ranks in B.",
        "! The profiler's options differ: timings only in A, with stacks in B.",
    ]


def test_a_run_and_a_bare_trace_are_compared_as_profiled(save):
    run = cpu_job()
    run.facts["baseline_us"] = 5000
    folder = save(run)
    result = diff(folder, folder / "rank0.light0.json")
    assert (result.ratio, result.a.step_basis, result.differences[-1].code) == (1, "profiled", "profiler")


def test_times_that_cannot_be_compared_give_no_ratio(save, cli):
    window = Loop(gpu=None)
    window.run("aten::mm", 5000)
    for a, b in ((save(window), save(cpu_job())), [GPU_FIXTURES / "unknown_cpu_activity_only.json.gz"] * 2):
        result = diff(a, b)
        assert (result.verdict, result.ratio) == ("unclear", None)
    assert cli("diff", a, b, "--fail-if-slower", "5").returncode == 2


def test_a_late_rank_is_blamed_and_not_the_line_that_waits(tmp_path):
    def job(name, delay):
        (folder := tmp_path / name).mkdir()
        for rank in range(3):
            trace = TraceBuilder(pid=100 + rank, rank=rank, gpu="Test GPU")
            for number in range(6):
                at, late = number * (2000 + delay), delay * (rank == 1)
                trace.step(number, at, at + 2000 + delay).frame("train.py(3): train", at, at + 2000 + delay)
                if late:
                    trace.frame("train.py(20): save", at + 1, at + late)
                trace.op("aten::mm", at + late + 2, at + late + 20, kernel=(at + late + 20, at + late + 1500))
                collective = (at + late + 1500, at + delay + 1990, "ncclDevKernel_AllReduce_Sum_f32_RING_LL")
                trace.op("c10d::allreduce_", at + late + 30, at + late + 50, kernel=collective)
                trace.call("cudaStreamSynchronize", at + late + 60, at + delay + 1995)
            trace.write(folder / f"rank{rank}.json")
        return folder

    even, late = job("even", 0), job("late", 3000)
    result = diff(even, late)
    assert (result.verdict, result.by_cause[0].name, result.blame.where.function) == ("slower", "communication", "save")
    assert ([finding.rule for finding in result.findings.new], result.findings.fixed) == (["straggler"], [])
    assert diff(late, even).blame.where.function == "save"
    assert_adds_up(result)


def test_findings_that_came_and_went():
    result = diff(GPU_FIXTURES / "input_loader.json.gz", GPU_FIXTURES / "transfer_pageable.json.gz")
    assert "dataloader-wait" in [finding.rule for finding in result.findings.fixed]
    assert "pageable-copy" in [finding.rule for finding in result.findings.new]


def test_one_rule_at_another_line_is_another_finding(save):
    job = explain(save(cpu_job()))

    def run(rule, line, source):
        where = Where("train.py", line, source, None)
        return replace(job, findings=[Finding(rule, "host", "", 2, (1, 3), "high", where, None, "", "", "")], folded=[])

    def counts(a, b):
        found = finding_changes(a, b)
        return len(found.fixed), len(found.new), len(found.remaining)

    step, moved, sleep = (run("slow-python", *at) for at in ((9, "opt.step()"), (10, "opt.step()"), (9, "sleep(1)")))
    assert counts([step], [sleep]) == (1, 1, 0)
    assert counts([step], [moved]) == counts([step, sleep], [sleep]) == (0, 0, 1)
    assert counts([run("small-operators", 1, "f(x)")], [run("small-operators", 2, "g(x)")]) == (0, 0, 1)


def test_the_change_in_peak_memory(save):
    def job(megabytes):
        trace = gpu_job(lambda job: job.run("aten::mm", 500))
        for at, size, total in ((2, megabytes << 20, megabytes << 20), (8, -megabytes << 20, 0)):
            args = {"Device Type": 1, "Device Id": 0, "Addr": 64, "Bytes": size, "Total Allocated": total}
            trace.add("cpu_instant_event", "[memory]", at, at, **args)
            trace.events[-1]["ph"] = "i"
        return save(trace)

    result = diff(job(100), job(40))
    assert result.memory.change_bytes == -60 << 20 == sum(part.change_bytes for part in result.memory.by_holder)
    assert "100 MiB in A, 40.0 MiB in B (-60.0 MiB)" in repr(result)
    assert "(+512 B)" in repr(replace(result, memory=replace(result.memory, change_bytes=512)))
    parts = [MemoryPart(name, 20 << 20, 0, -20 << 20) for name in "abcd"] + [MemoryPart("e", 0, 20 << 20, 20 << 20)]
    rows = holder_rows(replace(result, memory=replace(result.memory, by_holder=parts)), 2)
    assert rows[2:] == [["3 others", "40.0 MiB", "20.0 MiB", "-20.0 MiB"]]


def test_snapshots_are_compared_by_memory_alone():
    snapshot = ROOT / "tests" / "fixtures" / "runs" / "format-1" / "rank0.snapshot.pickle"
    result = diff(snapshot, snapshot)
    assert (result.verdict, result.ratio, result.memory.change_bytes) == ("unclear", None, 0)
    assert "in both" in result.to_markdown() and "in both" in result.to_html()


def eager_product(job):
    job.run("aten::mm", 500, "ampere_gemm")
    job.run("aten::add", 40, "vectorized_elementwise_kernel add")


def compiled_product(copies):
    def addmm(job):
        with job.within("aten::addmm"):
            if copies:
                job.run("aten::copy_", 33, "Memcpy DtoD (Device -> Device)", cat="gpu_memcpy")
            job.run("aten::addmm", 500, "ampere_gemm")

    def body(job):
        job.run("TorchDynamo Cache Lookup", host=30)
        with job.within("Torch-Compiled Region: 0/0"), job.within("## Call CompiledFxGraph abc ##"):
            addmm(job)

    return body


@pytest.mark.parametrize(("copies", "level"), [(True, "dispatcher"), (False, "kernel")])
def test_a_hidden_copy_makes_addmm_a_fusion_of_the_dispatcher(save, copies, level):
    eager, compiled = save(gpu_job(eager_product)), save(gpu_job(compiled_product(copies)))
    result = diff(eager, compiled)
    (merge,) = result.kernels.merged
    assert (merge.level, merge.fused_in, merge.into) == (level, "b", ["aten::addmm"])
    assert ("the same GEMM kernel" in merge.message) == copies
    assert result.kernels.count == (2, 1 + copies)
    assert result.wrappers.calls == (0, 1) and result.wrappers.host_ms == pytest.approx((0, 0.032))
    assert diff(compiled, eager).kernels.merged[0].fused_in == "a"


@pytest.mark.parametrize(("generated", "merges"), [("triton_poi_fused_gelu_mul_0", 1), ("triton_poi_fused_gelu_0", 0)])
def test_only_fewer_kernels_are_a_fusion(save, generated, merges):
    def eager(job):
        job.run("aten::gelu", 100, "gelu_kernel")
        job.run("aten::mul", 100, "mul_kernel")

    def compiled(job):
        job.run(generated, 110, generated)
        if not merges:
            job.run("aten::mul", 100, "mul_kernel")

    kernels = diff(save(gpu_job(eager)), save(gpu_job(compiled))).kernels
    assert [(merge.level, sorted(merge.operators)) for merge in kernels.merged] == [
        ("kernel", ["aten::gelu", "aten::mul"])
    ] * merges
    assert [kernel.name for kernel in kernels.appeared] == [generated]
    assert len(kernels.vanished) == 1 + merges


def test_unrelated_jobs_show_no_fusion():
    paths = [GPU_FIXTURES / f"{name}.json.gz" for name in ("compute_compiled", "overhead_matmul", "input_loader")]
    assert not any(diff(a, b).kernels.merged for a, b in pairwise(paths))


@pytest.mark.parametrize("seed", range(12))
def test_any_two_traces_add_up_and_swap(save, seed):
    rng = random.Random(seed)
    a, b = save(random_trace(rng)), save(random_trace(rng))
    result, swapped, itself = diff(a, b), diff(b, a), diff(a, a)
    assert_adds_up(result)
    assert {result.verdict, swapped.verdict} not in ({"faster"}, {"slower"})
    assert itself.verdict == ("same" if itself.ratio else "unclear") and not itself.differences
    assert all(part.change_ms == pytest.approx(0, abs=1e-9) for part in itself.by_operator)
    assert all((repr(result), result.to_markdown(), result.to_html(), json.loads(result.to_json())))


def test_real_recordings_add_up():
    paths = [*sorted(GPU_FIXTURES.glob("*.json.gz")), ROOT / "tests" / "fixtures" / "runs" / "format-1"]
    for a, b in pairwise(paths):
        assert_adds_up(diff(a, b))


def test_the_gate_sets_the_exit_status(save, cli):
    old, new = save(cpu_job()), save(cpu_job(planted=0.15))
    tripped = cli("diff", old, new, "--fail-if-slower", "5", "--json")
    assert tripped.returncode == 1 and json.loads(tripped.stdout) == diff(old, new).to_dict()
    assert cli("diff", old, new, "--fail-if-slower", "20%").returncode == 0
    assert cli("diff", new, old, "--fail-if-slower", "5").stdout.startswith("Faster")


def test_bad_input_is_one_line_and_overwrites_nothing(save, cli):
    run = save(cpu_job())
    before = (run / "run.json").read_bytes()
    (mine := run.with_name("mine.html")).write_text("<!doctype html>")
    for arguments in (["missing"], [run, "--fail-if-slower", "nan"], [run, "-o", run / "run.json"], [run, "-o", mine]):
        done = cli("diff", run, *arguments)
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert (run / "run.json").read_bytes() == before
    with pytest.raises(TorchwhyError, match="at least one"):
        diff([], run)


def test_names_stay_text_in_every_format(save, cli, tmp_path):
    a, b = (save(gpu_job(lambda job, name=name: job.run(name, 900, name))) for name in ("aten::mm", HOSTILE))
    for _ in range(2):  # a page of ours may be replaced
        done = cli("diff", a, b, "--format", "markdown", "-o", "diff.html")
        assert done.returncode == 0 and "\x1b" not in done.stdout
    page = (tmp_path / "diff.html").read_text()
    assert "&lt;img src=x" in page and "<img" not in page
    assert "<img" not in "".join(done.stdout.split("`")[::2])
    assert "\x1b" not in repr(diff(a, b))


def test_the_corpus_pairs(corpus):
    graphs = diff(*sorted((corpus / "luatil-compile").glob("*.gz")))
    assert graphs.verdict == "same" and graphs.kernels.graph_replays == (0, 2) and not graphs.kernels.merged
    assert graphs.kernels.host_ms[1] < graphs.kernels.host_ms[0] / 2

    cache = diff(corpus / "kvcache-l40s/before.json.gz", corpus / "kvcache-l40s/after.json.gz")
    assert (cache.verdict, cache.b.bound, cache.differences[0].code) == ("faster", "overhead", "shapes")
    assert {"float32-matmul", "device-sync"} <= {finding.rule for finding in cache.findings.fixed}

    workers = diff(*(corpus / f"kineto/resnet50_v100_workers{count}.json.gz" for count in (0, 4)))
    assert (workers.verdict, workers.by_cause[0].name, workers.blame.where.line) == ("faster", "input", 42)
    assert [finding.rule for finding in workers.findings.fixed] == ["dataloader-wait"]
