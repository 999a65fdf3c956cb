"""Jobs that end badly, and recordings that do."""

import os
import signal
from pathlib import Path

import pytest
from record.recording import INFERENCE, JOBS, LOOP, SOURCE, finish, plain, record, script, start
from record.test_same_behaviour import TORCHRUN

FIVE_STEPS = "for _ in range(5): step()\n"


def test_job_that_raises_keeps_its_window_and_its_traceback(tmp_path):
    job = script(tmp_path, INFERENCE, FIVE_STEPS, "raise ValueError('mine')")
    recording = record(tmp_path, job)
    assert (recording.status, recording.stderr) == (1, plain(job).stderr)
    assert len(recording.window("light")["steps"]) == 4


def test_os_exit_in_a_window(tmp_path):
    recording = record(tmp_path, script(tmp_path, INFERENCE, FIVE_STEPS, "os._exit(3)"))
    assert recording.status == 3
    assert len(recording.window("light")["steps"]) == 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_the_job_and_keeps_what_was_recorded(tmp_path, number):
    job = script(tmp_path, INFERENCE, "for _ in range(12): step()\nprint(flush=True)\ntime.sleep(200)")
    # A shell starts its background commands with Ctrl-C ignored.
    launcher = start(tmp_path, job, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    launcher.stdout.readline()
    launcher.send_signal(number)
    recording = finish(tmp_path, launcher)
    assert recording.status == -number
    assert recording.kinds == ["light", "detail"]
    assert ("KeyboardInterrupt" in recording.stderr) == (number == signal.SIGINT)
    assert ("killed" in recording.notes) == (number == signal.SIGTERM)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_interrupt_reaches_the_job_once(tmp_path, send):
    job = script(
        tmp_path,
        """
        import signal, time
        received = []
        signal.signal(signal.SIGINT, lambda *_: received.append(1))
        time.sleep(0.5)
        print(flush=True)
        while not received: time.sleep(0.01)
        time.sleep(1)
        print(len(received))
        """,
    )
    launcher = start(tmp_path, job, start_new_session=True)
    launcher.stdout.readline()
    send(launcher.pid, signal.SIGINT)
    assert finish(tmp_path, launcher).stdout == "1\n"


def test_answer_comes_while_the_job_runs_on_without_the_recorder(tmp_path):
    job = f"""
        while not os.path.exists({str(tmp_path / "run/run.json")!r}): step()
        files = set()
        sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
        step()
        sys.setprofile(None)
        print(__file__ in files, [file for file in files if file.startswith({str(SOURCE)!r})])
        """
    recording = record(tmp_path, script(tmp_path, LOOP, job))
    assert (recording.status, recording.stdout, recording.notes) == (0, "True []\n", set())


def test_stop_leaves_no_process(tmp_path):
    job = script(
        tmp_path,
        INFERENCE,
        """
        import subprocess
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(200)"], start_new_session=True)
        print(os.getpid(), child.pid)
        while True: step()
        """,
    )
    recording = record(tmp_path, job, plan={"stop": True})
    assert (recording.status, recording.stderr, recording.kinds) == (0, "", ["light", "detail"])
    stats = [Path(f"/proc/{pid}/stat") for pid in recording.stdout.split()]
    assert len(stats) == 2
    assert all(not stat.exists() or ") Z " in stat.read_text() for stat in stats)


def test_stop_under_torchrun_is_silent(tmp_path):
    environment = {"JOB_STEPS": "1000000", "OMP_NUM_THREADS": "1"}
    recording = record(tmp_path, *TORCHRUN, JOBS / "ddp.py", plan={"stop": True}, env=environment)
    assert (recording.status, len(recording.run["ranks"])) == (0, 2)
    assert "Traceback" not in recording.stderr


@pytest.mark.parametrize("room", [4000, 0])
def test_full_disk_ends_the_recording_and_not_the_job(tmp_path, room):
    job = script(
        tmp_path,
        INFERENCE,
        f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
        for _ in range(30): step()
        print("done", torch.autograd._profiler_enabled())
        """,
    )
    recording = record(tmp_path, job)
    assert (recording.status, recording.stdout, recording.kinds) == (0, "done False\n", [])
    assert "recording-failed" in recording.notes if room else "recording failed" in recording.stderr


def test_label_that_cannot_be_closed_stops_the_recording(tmp_path):
    job = script(
        tmp_path,
        INFERENCE,
        """
        for _ in range(10):
            handle = torch.ops.profiler._record_function_enter_new("untracked", None)
            for _ in range(4): step()
            torch.ops.profiler._record_function_exit._RecordFunction(handle)
        """,
    )
    recording = record(tmp_path, job, env={"MALLOC_PERTURB_": "165"})
    assert (recording.status, recording.kinds) == (0, ["light"])
    assert "open-label" in recording.notes


@pytest.mark.parametrize(
    "ending", ["own.export_chrome_trace(sys.argv[1])", "print(len(own.key_averages()))"], ids=["file", "table"]
)
def test_job_with_its_own_profiler_is_not_nested_into(tmp_path, ending):
    job = script(
        tmp_path,
        INFERENCE,
        """
        with torch.profiler.profile(schedule=torch.profiler.schedule(wait=2, warmup=1, active=3)) as own:
            for _ in range(5):
                step(); own.step()
            step()
        assert sum(row.count for row in own.key_averages() if row.key == "aten::linear") == 3
        """,
        ending,
    )
    recording = record(tmp_path, job, tmp_path / "theirs.json.gz")
    assert recording.status == 0, recording.stderr
    assert "own-profiler" in recording.notes
    (name,) = recording.rank["own_traces"]
    assert (recording.folder / name).read_text().count('"aten::linear"') == 3
    assert (tmp_path / "theirs.json.gz").exists() == ("export" in ending)


def test_logging_can_stop_inside_a_garbage_collection(tmp_path):
    """As when the watchdog gets its turn there: Python has fetched the trace function, and is yet to call it."""
    job = script(
        tmp_path,
        f"""
        import gc, sys
        sys.path.insert(0, {str(SOURCE)!r})
        from torchwhy.record.facts import Facts
        from torchwhy.record.lines import LineLog
        log = LineLog(Facts())
        def work():
            pass
        gc.collect(); gc.freeze()
        gc.callbacks.append(lambda *_: log.pause())
        for slack in range(-3, 4):
            gc.disable(); kept = [[] for _ in range(500)]; log.resume(1000)
            gc.set_threshold(gc.get_count()[0] + slack); gc.enable(); work()
        """,
    )
    assert plain(job, env={"PYTHONMALLOC": "debug"}).returncode == 0
