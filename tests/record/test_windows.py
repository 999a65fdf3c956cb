"""What a run folder holds, for jobs of every length."""

import itertools

import pytest
from record.recording import INFERENCE, LOOP, record, script

TRAINING = """\
import gc
import torch
from torch import nn
torch.set_num_threads(1)
login = "token-in-the-source"
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4))])
    def forward(self, x):
        x = self.layers[0](x)
        x = x.tanh()
        return self.layers[1](x)
def main():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters(), foreach=True)
    loader = torch.utils.data.DataLoader(torch.ones(2, 4), batch_size=2)
    for _ in range(1000):
        for x in loader:
            with torch.autocast("cpu"):
                y = model(x)
            y.float().sum().backward()
            gc.collect(0)
            optimizer.step()
main()
"""


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    return record(folder, script(folder, TRAINING))


def steps_recorded(recording, window):
    labels = [name for name in recording.names(window) if name.startswith("ProfilerStep#")]
    return [int(label.partition("#")[2]) for label in labels]


def test_folder_holds_only_what_run_json_names(training):
    assert sorted(path.name for path in training.folder.iterdir()) == [
        "rank0.detail0.json.gz",
        "rank0.detail0.log.json",
        "rank0.light0.json.gz",
        "run.json",
    ]
    assert (training.run["format"], training.run["program"], training.notes) == (1, "job.py", set())
    assert "token-in-the-source" not in (training.folder / "run.json").read_text()


def test_progress_names_each_window_and_the_answer_comes_once(training):
    phases = [event.partition(":")[0] for event in training.events]
    assert phases[-6:] == ["warm-up", "baseline", "light", "detail", "recorded", "status 0"]
    assert phases.count("recorded") == 1


def test_steps_are_whole_ordered_and_labelled(training):
    for window in training.rank["windows"]:
        edges = list(itertools.chain(*window["steps"]))
        assert edges == sorted(edges)
        assert (edges[0], edges[-1]) == (window["start_ns"], window["end_ns"])
        assert len(steps_recorded(training, window)) == len(window["steps"])
        assert training.names(window).count("Optimizer.step#Adam.step") == len(window["steps"])
        assert len(window["gc"]) >= len(window["steps"])
    assert training.rank["baseline_total_ns"] >= sum(training.rank["baseline_ns"]) > 0


def test_light_and_detail_run_the_same_operators(training):
    def first_step(window):
        names = training.names(window)
        start = next(index for index, name in enumerate(names) if name.startswith("ProfilerStep#"))
        return names[start + 1 : names.index("Optimizer.step#Adam.step")]

    light = first_step(training.window("light"))
    assert "iter(DataLoader)" in light
    assert light == first_step(training.window("detail"))


def test_operators_get_their_line_and_module(training):
    detail = training.window("detail")
    assert training.source_of(detail, "TanhBackward0") == {"y.float().sum().backward()"}
    assert training.source_of(detail, "aten::addmm") == {"x = self.layers[0](x)", "return self.layers[1](x)"}
    modules = training.log(detail)["modules"]
    calls = [(modules["paths"][index], modules["classes"][index]) for index in modules["path"]]
    assert calls[:4] == [
        ("Net", "Net"),
        ("layers.0", "Linear"),
        ("layers.1", "Sequential"),
        ("layers.1.0", "Linear"),
    ]


def test_facts(training):
    facts = training.rank["facts"]
    (loader,) = facts["dataloaders"]
    assert (loader["num_workers"], loader["batch_size"], loader["line"]) == (0, 2, 17)
    assert training.run["sources"][loader["file"]]["17"].startswith("loader = ")
    assert facts["optimizers"] == [{"name": "Adam", "foreach": True, "fused": None, "tensors": 4}]
    assert (facts["autocast"], facts["grad_enabled"], facts["threads"]) == ("bfloat16", True, 1)
    assert (facts["dtypes"], facts["parameter_bytes"]) == ({"float32": 40}, 160)
    assert facts["optimizer_state_bytes"] == 2 * 160 + 4 * 4  # Two moments, and a step count per tensor.


@pytest.mark.parametrize(
    ("steps", "kinds", "notes"),
    [
        (3, ["light"], {"few-steps", "no-baseline", "no-detail"}),
        (10, ["light", "detail"], {"few-steps", "no-baseline"}),
        (30, ["light", "detail"], {"few-steps"}),
    ],
)
def test_short_job_says_what_its_answer_rests_on(tmp_path, steps, kinds, notes):
    recording = record(tmp_path, script(tmp_path, INFERENCE, f"for _ in range({steps}): step()"))
    assert (recording.kinds, recording.notes) == (kinds, notes)
    assert len(recording.window("light")["steps"]) == min(steps - 1, 6)


def test_script_without_steps_is_one_window_with_lines(tmp_path):
    recording = record(tmp_path, script(tmp_path, "import torch\na = torch.ones(64, 64)\nb = a @ a\n"))
    assert (recording.rank["step_source"], recording.notes) == ("none", {"no-steps"})
    assert recording.source_of(recording.window("light"), "aten::mm") == {"b = a @ a"}


@pytest.mark.parametrize(("steps", "notes"), [(0, {"no-steps", "bounded"}), (4, set())])
def test_window_closes_by_itself_when_no_step_comes(tmp_path, steps, notes):
    job = script(
        tmp_path,
        INFERENCE,
        f"""
        for _ in range({steps}): step()
        torch.ones(1).neg()
        while torch.autograd._profiler_enabled(): sum(range(1000))
        torch.ones(1).cos()
        """,
    )
    recording = record(tmp_path, job)
    names = recording.names(recording.window("light"))
    assert "aten::neg" in names and "aten::cos" not in names
    assert notes <= recording.notes
    assert len(recording.window("light")["steps"]) == max(0, steps - 1)


def test_explicit_plan_records_the_steps_that_torch_would(tmp_path):
    plan = {"skip": 2, "wait": 3, "warmup": 1, "active": 2, "repeat": 2}
    recording = record(tmp_path, script(tmp_path, INFERENCE, "for _ in range(30): step()"), plan=plan)
    assert [steps_recorded(recording, window) for window in recording.rank["windows"]] == [
        [6, 7],
        [12, 13],
        [14, 15],
    ]
    assert len(recording.rank["baseline_ns"]) == 3


def test_plan_longer_than_the_job_says_so(tmp_path):
    recording = record(tmp_path, script(tmp_path, INFERENCE, "for _ in range(5): step()"), plan={"skip": 9})
    assert (recording.kinds, recording.notes) == ([], {"no-window"})


def test_after_delays_recording(tmp_path):
    job = script(
        tmp_path,
        INFERENCE,
        """
        import json
        due = json.loads(os.environ["TORCHWHY_RECORD"])["started_ns"] + 5e9
        while time.time_ns() < due: step()
        for _ in range(10): step()
        print(due)
        """,
    )
    recording = record(tmp_path, job, plan={"after": 5})
    assert recording.window("light")["start_ns"] >= float(recording.stdout)


def test_training_takes_over_from_a_long_evaluation(tmp_path):
    job = script(
        tmp_path,
        LOOP,
        """
        with torch.no_grad():
            for _ in range(5000): model(torch.ones(4))
        for _ in range(30): step()
        """,
    )
    recording = record(tmp_path, job)
    assert (recording.rank["step_source"], recording.notes) == ("optimizer", {"few-steps"})
    assert recording.rank["facts"]["grad_enabled"]


@pytest.mark.parametrize("daemon", [False, True])
def test_steps_on_another_thread(tmp_path, daemon):
    job = script(
        tmp_path,
        INFERENCE,
        f"""
        import itertools, threading
        inside = threading.Event()
        def work():
            profiled = 0
            # A daemon that is inside torch as Python ends aborts the process, recorded or not.
            while profiled < 3 or ({daemon} and torch.autograd._profiler_enabled()):
                step(); time.sleep(0.05)
                profiled += torch.autograd._profiler_enabled()
                if profiled == 3: inside.set()
        threading.Thread(target=work, daemon={daemon}).start()
        inside.wait()
        """,
    )
    recording = record(tmp_path, job)
    assert (recording.status, recording.stderr) == (0, "")
    assert "aten::linear" in recording.names(recording.window("light"))
    assert recording.window("light")["steps"]


def test_job_without_torch(tmp_path):
    recording = record(tmp_path, "-c", "print('hi')")
    assert recording.run["ranks"] == []
    assert [note["code"] for note in recording.run["notes"]] == ["no-torch"]
