"""Recording a block in this process."""

import gc
import os
import sys

import pytest
import torch
from record.recording import Recording

from torchwhy.record.block import BlockRecorder
from torchwhy.record.label import label
from torchwhy.record.quiet import quiet
from torchwhy.record.window import _set_kineto_up_for_cuda


@pytest.fixture
def recorded(tmp_path_factory):
    def run(block):
        recorder = BlockRecorder(tmp_path_factory.mktemp("run"))
        recorder.start()
        try:
            block(recorder)
        finally:
            recorder.stop()
        return Recording(recorder.folder, "", "")

    return run


def patchable():
    loader, profiler = torch.utils.data.DataLoader, torch.autograd.profiler
    return (
        *(torch.nn.Module.__call__, torch.compile, loader.__init__, loader.__iter__),
        *(profiler.record_function.__exit__, profiler._prepare_profiler, profiler.profile.export_chrome_trace),
        *(sys.gettrace(), list(gc.callbacks), torch.autograd._profiler_enabled()),
    )


def test_one_matmul_gets_its_line_every_time_and_leaves_no_patch(recorded):
    a, before = torch.ones(256, 256), patchable()

    def block(_):
        assert patchable() != before
        return a.clone() @ a

    for _ in range(2):
        recording = recorded(block)
        assert recording.notes == {"no-steps"}
        assert recording.source_of(recording.window("light"), "aten::mm") == {"return a.clone() @ a"}
        assert patchable() == before


def test_steps_of_an_optimizer_that_a_scheduler_wrapped_earlier(recorded):
    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.optim.lr_scheduler.StepLR(optimizer, 1)

    def block(_):
        for _ in range(12):
            model(torch.ones(4)).sum().backward()
            optimizer.step()

    recording = recorded(block)
    assert (recording.rank["step_source"], recording.kinds) == ("optimizer", ["light", "detail"])


def test_manual_steps_win(recorded):
    model = torch.nn.Linear(4, 4)

    def block(recorder):
        for _ in range(4):
            model(model(torch.ones(4)))
            recorder.step()

    recording = recorded(block)
    assert recording.rank["step_source"] == "manual"
    assert len(recording.window("light")["steps"]) == 4


def test_never_nests_into_a_running_profiler(recorded):
    with torch.profiler.profile() as outer:
        recording = recorded(lambda _: torch.ones(1).neg())
    assert (recording.kinds, recording.notes) == ([], {"nested"})
    assert "aten::neg" in {row.key for row in outer.key_averages()}


def test_labels_can_span_windows(recorded):
    @label('one "step"')
    def work():
        torch.ones(1).neg()

    def block(recorder):
        for _ in range(4):
            with label("epoch"):
                for _ in range(4):
                    work()
                    recorder.step()

    recording = recorded(block)
    assert recording.kinds == ["light", "detail"]
    assert {"epoch", "one 'step'"} <= set(recording.names(recording.window("light")))


def test_compiled_code_is_not_compiled_again_and_labels_do_not_break_it(recorded):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    model = torch.nn.Linear(4, 4)
    model.register_forward_hook(lambda module, inputs, output: output + 1)
    doubled = label("decorated")(lambda x: x * 2)

    @torch.compile(backend=backend, fullgraph=True)
    def forward(x):
        with label("inside"):
            return doubled(model(x))

    def block(recorder):
        for _ in range(10):
            forward(torch.ones(4))
            recorder.step()

    forward(torch.ones(4))
    assert recorded(block).kinds == ["light", "detail"]
    forward(torch.ones(4))
    assert len(graphs) == 1


def test_a_module_that_is_compiled_in_place_stays_compiled_while_lines_are_logged(recorded):
    class TellsIfCompiled(torch.nn.Module):
        def forward(self, x):
            return x + 1 if torch.compiler.is_dynamo_compiling() else x

    model, results = TellsIfCompiled(), []
    model.compile(backend="eager", fullgraph=True)

    def block(recorder):
        for _ in range(10):
            results.append(model(torch.zeros(1)).item())
            recorder.step()

    assert recorded(block).kinds == ["light", "detail"]
    assert results == [1] * 10


def test_the_first_profiler_asks_for_cuda_where_the_job_may_yet_use_it(recorded, monkeypatch):
    asked, construct = [], torch.autograd.profiler.profile.__init__

    def construct_and_note(profiler, **options):
        asked.append(options["use_device"])
        construct(profiler, **options)

    monkeypatch.setattr(torch.autograd.profiler.profile, "__init__", construct_and_note)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr("torchwhy.record.device.may_have_gpu", lambda: True)
    _set_kineto_up_for_cuda.cache_clear()
    recordings = [recorded(lambda _: torch.ones(1).neg()) for _ in range(2)]
    assert asked == ["cuda", None, None]
    assert all("aten::neg" in each.names(each.window("light")) for each in recordings)


def test_a_window_that_opened_before_cuda_is_not_kept_for_the_first_steps(recorded, monkeypatch):
    monkeypatch.setattr("torchwhy.record.device.used_devices", list)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)

    def block(recorder):
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        for _ in range(4):
            recorder.step()

    assert recorded(block).window("light")["device_end_ns"] is not None


def test_subclasses_of_parameter_are_counted_and_freed_storages_are_not(recorded):
    class Quantised(torch.nn.Parameter):
        pass

    kept, freed = Quantised(torch.ones(12_345)), torch.ones(54_321)
    freed.untyped_storage().resize_(0)
    recording = recorded(lambda recorder: [recorder.step() for _ in range(10)])
    rows = recording.log(recording.window("detail"))["tensors"][0]
    assert [kept.data_ptr(), kept.nbytes, -1, "parameters"] in rows
    assert freed.nbytes not in [size for _, size, _, _ in rows]


def test_only_the_profilers_own_lines_are_kept_from_stderr(capfd):
    with quiet():
        os.write(2, b"[rank0]:[W102 08:58:32.294783413 profiler_kineto.cpp:737] Toggling CPU activity\n")
        os.write(2, b"epoch 3, from another thread\n")
    assert capfd.readouterr().err == "epoch 3, from another thread\n"
