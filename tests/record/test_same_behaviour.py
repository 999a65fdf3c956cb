"""A recorded job prints, computes and compiles what it does under plain Python."""

import re
from pathlib import Path

import pytest
from record.recording import INFERENCE, JOBS, LOOP, finish, plain, record, script, start

POISON = {"MALLOC_PERTURB_": "165"}
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]


def without_log_prefixes(text):
    return re.sub(r"^[WIE]\d{4} [\d:.]+ \d+ ", "", text, flags=re.MULTILINE)


@pytest.mark.parametrize(
    ("job", "source", "anchor"),
    [
        ("scheduler", "optimizer", "Clipped"),
        ("labels", "optimizer", "SGD"),
        ("trainer", "optimizer", "AdamW"),
        ("generate", "module", "GPT2LMHeadModel"),
        ("lightning_fit", "optimizer", "Adam"),
        ("compiled_model", "compiled", "step"),
        ("compiled_step", "compiled", "train_step"),
        ("workers", "optimizer", "SGD"),
    ],
)
def test_job_is_unchanged_and_fully_recorded(tmp_path, job, source, anchor):
    launcher = start(tmp_path, JOBS / f"{job}.py", env=POISON)
    expected = plain(JOBS / f"{job}.py", env=POISON)
    recording = finish(tmp_path, launcher)
    assert expected.returncode == recording.status == 0, recording.stderr
    assert "result" in expected.stdout
    assert recording.stdout == expected.stdout
    assert without_log_prefixes(recording.stderr) == without_log_prefixes(expected.stderr)
    assert (recording.rank["step_source"], recording.rank["step_anchor"]) == (source, anchor)
    assert recording.kinds == ["light", "detail"]
    assert recording.rank["baseline_ns"]
    assert recording.notes <= {"few-steps"}


@pytest.mark.parametrize("launcher", [[], TORCHRUN], ids=["spawn", "torchrun"])
def test_two_ranks_record_the_same_steps(tmp_path, launcher):
    recording = record(tmp_path, *launcher, JOBS / "ddp.py", env=POISON)
    assert recording.status == 0, recording.stderr
    if not launcher:
        assert recording.stdout == plain(JOBS / "ddp.py").stdout
    ranks = recording.run["ranks"]
    assert [(rank["rank"], rank["world_size"]) for rank in ranks] == [(0, 2), (1, 2)]
    steps = [
        [name for window in rank["windows"] for name in recording.names(window) if "ProfilerStep" in name]
        for rank in ranks
    ]
    assert steps[0] and steps[0] == steps[1]
    assert "gloo:all_reduce" in recording.names(ranks[1]["windows"][0])
    assert recording.run["program"] == "ddp.py"


@pytest.mark.parametrize("how", [["job.py"], ["-m", "job"]])
def test_arguments_input_path_and_status_are_those_of_plain_python(tmp_path, how):
    script(
        tmp_path,
        INFERENCE,
        """
        import threading
        step()
        print(sys.argv, __name__, sys.path, sys.stdin.read(), threading.active_count())
        print([name for name in sys.modules if name.startswith("torchwhy")], type(torch.__loader__))
        sys.exit(7)
        """,
    )
    recording = record(tmp_path, *how, "--token", "s3cret", stdin="typed", cwd=tmp_path)
    expected = plain(*how, "--token", "s3cret", input="typed", cwd=tmp_path)
    assert (recording.status, recording.stdout, recording.stderr) == (7, expected.stdout, expected.stderr)
    assert "s3cret" not in (recording.folder / "run.json").read_text()


def test_logging_lines_keeps_no_variable_of_the_job_alive(tmp_path):
    job = script(
        tmp_path,
        INFERENCE,
        """
        import weakref
        class Task(torch.nn.Module):
            def evaluate(self):
                outputs = []
                for _ in range(30):
                    output = self.head(torch.ones(4))
                    outputs.append(weakref.ref(output))
                print(sum(each() is not None for each in outputs))
        task = Task()
        task.head = model
        task.evaluate()
        """,
    )
    recording = record(tmp_path, job)
    assert recording.stdout == "1\n"
    assert set(recording.log(recording.window("detail"))["modules"]["paths"]) == {"Task", "head"}


def test_existing_sitecustomize_still_runs(tmp_path):
    (tmp_path / "site").mkdir()
    script(tmp_path / "site", "MARK = 'theirs'", name="sitecustomize.py")
    job = script(tmp_path, INFERENCE, "step(); print(sys.modules['sitecustomize'].MARK)")
    recording = record(tmp_path, job, env={"PYTHONPATH": str(tmp_path / "site")})
    assert recording.stdout == "theirs\n"
    assert recording.kinds == ["light"]


def test_unrelated_children_and_spawned_workers_do_not_record(tmp_path):
    job = script(
        tmp_path,
        INFERENCE,
        """
        import multiprocessing, subprocess
        def child():
            step(); step()
            print(torch.autograd._profiler_enabled(), flush=True)
        if sys.argv[1:]:
            child()
        elif __name__ == "__main__":
            child()
            subprocess.run([sys.executable, __file__, "child"])
            worker = multiprocessing.get_context("spawn").Process(target=child)
            worker.start(); worker.join()
        """,
    )
    assert record(tmp_path, job).stdout.split() == ["True", "False", "False"]


def test_scripting_tracing_copying_and_nested_compiling_still_work(tmp_path):
    job = script(
        tmp_path,
        INFERENCE,
        """
        import copy, pickle
        @torch.jit.script
        def scripted(x):
            with torch.autograd.profiler.record_function("inside"):
                return x + 1
        inner = torch.compile(lambda x: x * 2, backend="eager")
        outer = torch.compile(lambda x: inner(x) + 1, backend="eager", fullgraph=True)
        x = torch.ones(4)
        for each in (torch.jit.trace(model, x), torch.fx.symbolic_trace(model), copy.deepcopy(model),
                     pickle.loads(pickle.dumps(model)), torch.export.export(model, (x,)).module()):
            assert torch.equal(each(x), model(x))
        print(scripted(x).sum().item(), outer(x).sum().item())
        """,
    )
    recording = record(tmp_path, job)
    assert (recording.status, recording.stdout) == (0, "8.0 12.0\n"), recording.stderr
    assert "recording-failed" not in recording.notes


def test_a_wrapper_that_imports_torch_is_followed_into_its_job(tmp_path):
    job = script(tmp_path, LOOP, "while True: step()")
    wrapper = script(
        tmp_path, f"import subprocess, sys, torch; subprocess.run([sys.executable, {job!r}])", name="go.py"
    )
    recording = record(tmp_path, wrapper, plan={"stop": True})
    assert (recording.rank["step_source"], recording.kinds) == ("optimizer", ["light", "detail"])
    assert recording.notes == {"child-process"}


@pytest.mark.parametrize("own_steps", [0, 5])
def test_a_child_that_only_infers_counts_if_its_parent_makes_no_steps(tmp_path, own_steps):
    child = script(tmp_path, INFERENCE, "for _ in range(20): step()", name="prepare.py")
    job = f"import subprocess; subprocess.run([sys.executable, {child!r}])\nfor _ in range({own_steps}): step()"
    recording = record(tmp_path, script(tmp_path, INFERENCE, job), plan={"active": 2})
    assert recording.rank["step_source"] == "module"
    assert ("child-process" in recording.notes) == (not own_steps)
    assert [Path(file).name for file in recording.run["sources"]] == ["job.py" if own_steps else "prepare.py"]
