"""The recorder's decisions, without a job."""

import json
import subprocess
import sys

import pytest

from torchwhy.record.anchors import Anchor, Call, Priority
from torchwhy.record.folder import assemble
from torchwhy.record.launch import program_name
from torchwhy.record.part import Part
from torchwhy.record.plan import Plan
from torchwhy.record.sizing import SECOND, Pace, has_settled, stall_period


@pytest.mark.parametrize("values", [{"active": 0}, {"skip": -1}, {"wait": 1.5}, {"after": -1}, {"after": float("nan")}])
def test_bad_plan_names_the_option(values):
    with pytest.raises(ValueError, match=f"--{next(iter(values))} must be"):
        Plan(**values)


def test_launching_does_not_import_torch():
    code = "import sys, torchwhy.record.launch; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_program_name_holds_no_argument():
    assert program_name(["python", "-m", "package.train", "--key", "secret"]) == "package.train"
    assert program_name(["/bin/bash", "-c", "train --key secret.py"]) == "bash"


@pytest.mark.parametrize(("device", "is_noted"), [("mps:0", True), ("cuda:1", False), ("meta", False)])
def test_a_model_on_a_device_that_is_not_traced_gets_a_note(tmp_path, device, is_noted):
    part = Part(tmp_path, versions={})
    part.rank["facts"]["parameter_devices"] = ["cpu", device]
    part.conclude(complete=True)
    assemble(tmp_path, "job.py")
    (rank,) = json.loads((tmp_path / "run.json").read_text())["ranks"]
    assert ("untraced-device" in [note["code"] for note in rank["notes"]]) == is_noted


def test_a_one_off_module_gives_way_to_the_loop():
    anchor = Anchor()
    calls = [anchor.classify(key, Priority.MODEL) for key in ["encoder", *["unet"] * 4, "decoder"]]
    assert calls == [Call.FIRST_STEP, Call.OTHER, Call.OTHER, Call.FIRST_STEP, Call.STEP, Call.OTHER]


def test_a_busier_second_optimizer_does_not_take_over():
    anchor = Anchor()
    for key in ["generator", *["critic"] * 5] * 100:
        anchor.classify(key, Priority.OPTIMIZER)
    assert (anchor.key, anchor.calls) == ("generator", 100)


def test_windows_shrink_for_slow_steps():
    def sizes(pace):
        return pace.first_steps(), pace.baseline(), pace.light(), pace.detail()

    assert sizes(Pace(50_000)) == (6, 4000, 200, 2)
    assert sizes(Pace(60 * SECOND)) == (2, 2, 2, 1)


def test_windows_cover_whole_rounds_of_the_workers_after_their_queue_has_drained():
    pace = Pace(SECOND / 10, period=6, prefetched=12)
    assert (pace.lead_in(), pace.baseline(), pace.light(), pace.detail()) == (36, 24, 12, 6)


def test_stall_period():
    assert stall_period(([1] * 9 + [30]) * 4) == 10
    assert stall_period([1] * 39 + [30]) == 1
    assert stall_period(([10] * 49 + [25]) * 4) == 1


def test_steps_have_settled_when_they_stop_getting_faster():
    assert not has_settled([20, 15], [12, 10])
    assert has_settled([10, 10], [10, 9])


def test_timed_steps_keep_a_second_model_from_taking_over():
    anchor, laps = Anchor(), []
    anchor.classify("teacher", Priority.MODEL)
    anchor.time_next(300, laps)
    for _ in range(300):
        assert anchor.lap("teacher")
        assert anchor.classify("student", Priority.MODEL) is Call.OTHER
    assert (len(laps), anchor.lap("teacher")) == (300, False)
