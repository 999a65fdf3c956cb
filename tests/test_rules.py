"""Each rule, on a built job where it fires and on a near miss where it stays silent."""

import pytest
from builder import AUTOGRAD, LOADER, Loop

import torchwhy
from torchwhy.rules.catalogue import RULES

WORKERS = LOADER.replace("SingleProcess", "MultiProcessing")
UPLOAD, DOWNLOAD = "Memcpy HtoD (Pageable -> Device)", "Memcpy DtoH (Device -> Pinned)"
CASES = {}


def case(on="gpu", steps=4):
    """The function plays one step, with its fault or, if `fault` is false, with the near miss."""

    def register(body):
        CASES[body.__name__.replace("_", "-")] = body, on, steps

    return register


def load(job, us, label=LOADER):
    with job.within(label, "user_annotation"):
        job.wait(us)


def model(job, us=5000):
    job.run("aten::mm", us)
    if job.gpu:
        job.sync()


@case()
def dataloader_wait(job, fault):
    load(job, 4000)
    job.run("aten::mm", 1000 if fault else 5000)  # the near miss hides its loading behind the last step's kernel


@case()
def too_few_workers(job, fault):
    load(job, 8000 if fault else 100, WORKERS)
    model(job)


@case()
def worker_restart(job, fault):
    job.facts = {"dataloaders": [{"num_workers": 2, "persistent_workers": not fault, "iterations": 9}]}
    load(job, 6000, "iter(DataLoader)")
    load(job, 3000, WORKERS)
    model(job)


@case()
def cpu_preprocessing(job, fault):
    job.run("aten::upsample_bicubic2d", **({"host": 4000} if fault else {"work": 4000}))
    model(job)


@case()
def pageable_copy(job, fault):
    name = UPLOAD if fault else UPLOAD.replace("Pageable", "Pinned")
    job.run("aten::copy_", 4000, name, cat="gpu_memcpy", size=32_000_000)
    model(job)


@case()
def small_copies(job, fault):
    for _ in range(100 if fault else 10):
        job.run("aten::copy_", 1, UPLOAD, host=30, cat="gpu_memcpy")
    model(job, 1000)


@case()
def garbage_collection(job, fault):
    job.facts = {}
    job.pauses.append((job.now, job.now + (4000 if fault else 10)))
    job.wait(4000)
    model(job)


@case()
def io_in_loop(job, fault):
    job.line(7, "torch.save(state, path)" if fault else "saved = simulate(state)")
    job.wait(4000)
    job.line(8, "model(x)")
    model(job)


@case()
def slow_python(job, fault):
    job.wait(4000)
    job.run("aten::mm", 1000 if fault else 5000)


@case("cpu")
def anomaly_detection(job, fault):
    job.run("aten::mm", 500, host=200, **{"Sequence number": job.number})
    job.run("aten::isnan", 100)
    with job.within(
        "autograd::engine::evaluate_function: MmBackward0", **{"Sequence number": job.number, "Fwd thread id": 1}
    ):
        job.run("aten::isnan" if fault else "aten::mul", 300)


@case("cpu")
def grad_in_inference(job, fault):
    for layer in range(10):
        job.run("aten::mm", 50, **{"Sequence number": 10 * job.number + layer if fault else 7})


@case("cpu")
def too_many_threads(job, fault):
    job.facts = {"threads": 16 if fault else 4, "cores": 4}
    model(job)


@case()
def device_sync(job, fault):
    for _ in range(100 if fault else 0):  # without work to overlap, the sync costs nothing
        job.run("aten::add", 1, host=20)
    job.run("aten::mm", 5000)
    with job.within("aten::item"):
        job.run("aten::copy_", 1, DOWNLOAD, cat="gpu_memcpy")
        job.sync()


@case()
def allocator_churn(job, fault):
    job.run("aten::mm", 3000)
    if fault or job.number == 0:
        job.sync("cudaFree", extra=1000)
        job.sync("cudaMalloc", extra=1000)


@case("cpu")
def tensor_loop(job, fault):
    for _ in range(100):
        job.run("aten::select" if fault else "aten::relu", host=3)
        job.run("aten::mul", host=5)
    model(job, 500)


@case()
def per_parameter_optimizer(job, fault):
    model(job, 1000)
    with job.within("Optimizer.step#Adam.step", "user_annotation"):
        for _ in range(100):
            job.run("aten::add_" if fault else "aten::_fused_adam_", 1)


@case()
def small_operators(job, fault):
    for _ in range(100):
        job.run("aten::mm", 2 if fault else 12)


def compiled(job, frame, work=0, operators=5, version=0):
    job.run("TorchDynamo Cache Lookup", host=20)
    with job.within(f"Torch-Compiled Region: {frame}/{version}"):
        job.run("Pregraph bytecode", host=40)
        for _ in range(operators):
            job.run("aten::mm", work or 1)


@case()
def recompile(job, fault):
    if fault or job.number == 0:
        load(job, 90_000, "_compile.compile_inner (dynamo_timed)")
    compiled(job, 0, 500, version=job.number if fault else 0)


@case(steps=1)
def compile_in_window(job, fault):
    load(job, 90_000, "dynamo" if fault else "CUDAGraphNode.replay (dynamo_timed)")
    compiled(job, 0, 500)


@case()
def graph_break(job, fault):
    with job.within("Torch-Compiled Region: 0/0") if fault else job.within("two functions", "user_annotation"):
        for frame in range(1, 4):
            compiled(job, frame)


@case()
def small_compiled_region(job, fault):
    compiled(job, 0, operators=1 if fault else 20)


@case()
def slow_attention(job, fault):
    job.run("aten::matmul", 500)
    job.run("aten::masked_fill", 500, "elementwise")
    job.run("aten::softmax", 900, "softmax")
    job.run("aten::view" if fault else "aten::linear", 0 if fault else 100)
    job.run("aten::matmul", 500)


@case("cpu")
def float64(job, fault):
    job.run("aten::mm", 5000, **{"Input type": ["double" if fault else "float"] * 2, "Input Dims": [[9, 9], [9, 9]]})


@case()
def float32_matmul(job, fault):
    job.run(
        "aten::mm", 5000, "ampere_sgemm_128x64_tn" if fault else "cutlass_80_tensorop_s1688gemm_256x64_16x4_nn_align4"
    )


@case()
def unaligned_matmul(job, fault):
    job.run("aten::mm", 5000, f"cutlass_75_tensorop_bf16_s1688gemm_bf16_256x128_tn_align{1 if fault else 8}")


@case()
def layout_conversion(job, fault):
    job.run("aten::cudnn_convolution", 1000 if fault else 10, "void cudnn::ops::nchwToNhwcKernel<float>()")
    job.run("aten::cudnn_convolution", 3000, "sm90_xmma_fprop_implicit_gemm_bf16bf16")


@case()
def hidden_copy(job, fault):
    with job.within("aten::reshape" if fault else "a copy on purpose", "cpu_op" if fault else "user_annotation"):
        job.run("aten::clone", 1000, "elementwise")
    job.run("aten::mm", 3000)


@case()
def unfused_elementwise(job, fault):
    for name in ("aten::mul", "aten::add", "aten::gelu"):
        job.run(name, 500, "elementwise")
        if not fault:
            job.run("aten::mm", 500)
    job.run("aten::mm", 500)


@case(steps=5)
def kernel_variance(job, fault):
    size = 8 if fault or job.number != 3 else 64
    job.run("aten::mm", 3000 if job.number == 3 else 600, **{"Input Dims": [[size, 8], [8, 8]]})


@case()
def exposed_communication(job, fault):
    start = max(job.now + 10, job.idle_from)
    job.run("aten::mm", 2000 if fault else 5000)
    job.launch(job.now - 1, job.now, (start, start + 5000, "ncclDevKernel_AllReduce"), stream=9, tid=AUTOGRAD)
    job.idle_from = start + 5000


def token(job, length=1, us=500):
    job.run("aten::embedding", 5, "gather", **{"Input Dims": [[1000, 64], [1, length]]})
    job.run("aten::linear", us, **{"Input Dims": [[1, length, 8192], [65536, 8192]], "Input type": ["c10::Half"] * 2})
    job.run("aten::argmax", 5, "reduce", **{"Input Dims": [[1, 1000]]})


@case(steps=6)
def no_kv_cache(job, fault):
    token(job, 500 + job.number if fault or not job.number else 1, 4000)


@case(steps=6)
def kv_cache_copy(job, fault):
    halves = [[1, 8, 1, 64]] * 2  # as rotary embeddings join them
    job.run("aten::cat", 300, "cat", **{"Input Dims": [[[1, 8, 900, 64], [1, 8, 1, 64]] if fault else halves, []]})
    token(job)


@case(steps=6)
def decode_bandwidth(job, fault):
    token(job, us=400 if fault else 4000)  # an H100 reads its GiB of weights in 320 us


def all_reduce(job, us, elements=10**7):
    with job.within("c10d::allreduce_"), job.within("nccl:all_reduce", "user_annotation", **shaped([elements])):
        job.run("record_param_comms", us, "ncclDevKernel_AllReduce")


def shaped(shape):
    return {"Input Dims": [shape], "Input type": ["float"]}


@case()
def accumulation_all_reduce(job, fault):
    for batch in range(3):
        job.run("aten::mm", 1000)
        with job.within("autograd::engine::evaluate_function: MmBackward0"):
            job.run("aten::mm", 1000)
            if fault or batch == 2:
                all_reduce(job, 2000)
    with job.within("Optimizer.step#SGD.step", "user_annotation"):
        job.run("aten::_fused_sgd_", 100)


@case()
def tiny_collectives(job, fault):
    job.run("aten::mm", 2000)
    for _ in range(30):
        all_reduce(job, 40, 4 if fault else 10**6)


def findings(tmp_path, name, fault):
    assert name in CASES, f"Add a @case() named {name.replace('-', '_')}."
    body, on, steps = CASES[name]
    job = Loop(**({} if on == "gpu" else {"gpu": None})).repeat(lambda job: body(job, fault), steps)
    return torchwhy.explain(job.save(tmp_path))


@pytest.mark.parametrize("name", RULES)
def test_the_rule_fires(tmp_path, name):
    result = findings(tmp_path, name, fault=True)
    (finding,) = (finding for finding in result.findings if finding.rule == name)
    assert finding.evidence and finding.fix and finding.assumption and finding.title in str(result)
    if finding.gain_ms is not None:
        assert 0 <= finding.gain_range_ms[0] <= finding.gain_ms <= finding.gain_range_ms[1] <= result.step_ms
    assert sum(finding.gain_ms or 0 for finding in result.findings) <= result.step_ms


@pytest.mark.parametrize("name", RULES)
def test_its_near_miss_is_silent(tmp_path, name):
    result = findings(tmp_path, name, fault=False)
    assert result.verdict != "unknown"
    assert name not in [finding.rule for finding in result.findings]


@pytest.mark.parametrize("name", RULES)
def test_it_explains_itself(name):
    entry = torchwhy.what(name)
    assert len(entry.details) == 4 and all(len(text) > 20 for text in entry.details.values())


@pytest.mark.parametrize(("steps", "blamed"), [((2, 3, 9), False), ((1, 5, 9), True)], ids=["chance", "periodic"])
def test_brief_stalls_are_blamed_on_a_line_only_if_they_have_a_period(tmp_path, steps, blamed):
    def step(job):
        job.line(3, "log(loss)")
        job.run("aten::mm", 3000)
        job.wait(4000 * (job.number in steps))

    findings = torchwhy.explain(Loop(gpu=None).repeat(step, 12).save(tmp_path)).findings
    assert [finding.rule for finding in findings] == ["slow-python"] * blamed


def test_a_starved_job_is_not_told_about_precision(tmp_path):
    def step(job):
        load(job, 4000)
        job.run("aten::mm", 5000, "volta_sgemm_64x64_nt")
        job.sync()

    rules = [finding.rule for finding in torchwhy.explain(Loop().repeat(step).save(tmp_path)).findings]
    assert rules[0] == "dataloader-wait" and "float32-matmul" not in rules


@pytest.mark.parametrize("name", [name for name, (_, on, _) in CASES.items() if on == "cpu"] + ["dataloader-wait"])
def test_a_cpu_job_hears_nothing_of_gpus(tmp_path, name):
    text = str(torchwhy.explain(Loop(gpu=None).repeat(lambda job: CASES[name][0](job, True)).save(tmp_path)))
    assert not any(word in text for word in ("GPU", "CUDA", "pin_memory", "kernel"))


def test_a_fault_inside_an_optimizers_closure_is_found(tmp_path):
    def step(job):
        with job.within("Optimizer.step#SGD.step", "user_annotation"):
            CASES["slow-attention"][0](job, True)
            job.run("MmBackward0", 500)
            job.run("aten::_fused_sgd_", 50)

    assert torchwhy.explain(Loop().repeat(step).save(tmp_path)).findings[0].rule == "slow-attention"


@pytest.mark.parametrize("in_one_operator", [True, False])
def test_compiling_is_not_advised_for_the_loop_inside_a_recurrent_layer(tmp_path, in_one_operator):
    def step(job):
        with job.within("aten::gru" if in_one_operator else "cell", "cpu_op" if in_one_operator else "user_annotation"):
            for _ in range(100):
                job.run("aten::addmm", 5)

    (finding,) = torchwhy.explain(Loop(gpu=None).repeat(step).save(tmp_path)).findings
    assert finding.rule == "small-operators"
    assert ("aten::gru" in finding.evidence) == ("compile" not in finding.fix) == in_one_operator


def loop_of(job, turns, operator, source):
    job.line(7, source)
    for _ in range(turns):
        job.run("aten::select", host=3)
        job.run(operator, 2)


@pytest.mark.parametrize(
    ("operator", "source", "confidence", "advice"),
    [
        ("aten::mul", "out[i] = x[i] * 2", "high", "whole tensor"),
        ("aten::add", "total = total + x[i]", "high", "whole tensor"),
        ("aten::mm", "h = torch.tanh(x[t] + h @ w)", "low", "torch.compile"),
        ("aten::gru_cell", "h = cell(x[t], h)", "medium", "nn.GRU"),
    ],
)
def test_a_recurrence_is_not_confidently_told_to_vectorise(tmp_path, operator, source, confidence, advice):
    job = Loop(gpu=None).repeat(lambda job: loop_of(job, 100, operator, source))
    finding = torchwhy.explain(job.save(tmp_path)).findings[0]
    assert (finding.rule, finding.confidence) == ("tensor-loop", confidence) and advice in finding.fix


def test_the_steps_themselves_are_no_loop_over_rows(tmp_path):
    job = Loop(gpu=None).repeat(lambda job: loop_of(job, 1, "aten::mm", "y = f(x[i])"), 60)
    assert "tensor-loop" not in [finding.rule for finding in torchwhy.explain(job.save(tmp_path)).findings]


@pytest.mark.parametrize("offset", [0, 3, 9])
def test_a_loop_in_every_tenth_step_is_priced_by_its_share(tmp_path, offset):
    def step(job):
        job.line(5, "train()")
        job.run("aten::mm", 20_000)
        if job.number % 10 == offset:
            loop_of(job, 15_000, "aten::mul", "scores = [f(v) for v in rows]")

    result = torchwhy.explain(Loop(gpu=None).repeat(step, 20).save(tmp_path))
    assert all(step.counted for step in result.steps[1:]) and result.findings[0].rule == "tensor-loop"
    looping_ms = result.step_ms - 20.01
    assert 0.7 * looping_ms < result.findings[0].gain_ms <= looping_ms


def test_work_queued_before_the_recording_is_in_no_finding(tmp_path):
    job = Loop()
    job.run("aten::fill_", 0)
    job.launch(0, 5, (6, 8, "fill"), stream=9)
    job.idle_from = 3000
    for n in range(3):
        job.kernel(1000 * n + 10, 1000 * n + 1000, "nchwToNhwcKernel")
    job.repeat(lambda job: (job.run("aten::mm", 1000), job.wait(900)))
    assert torchwhy.explain(job.save(tmp_path)).findings == []


@pytest.mark.parametrize(("first_wait_us", "starved"), [(400, False), (8000, True)])
def test_taking_over_a_batch_of_many_tensors_is_no_wait_for_workers(tmp_path, first_wait_us, starved):
    def step(job):
        with job.within(WORKERS, "user_annotation"):
            for wait_us in [first_wait_us, *[400] * 9]:
                job.wait(wait_us)
                job.run("aten::set_", 5)
        model(job)

    findings = torchwhy.explain(Loop(gpu=None).repeat(step).save(tmp_path)).findings
    assert ("too-few-workers" in {finding.rule for finding in findings}) == starved


@pytest.mark.parametrize("tensors", [1, 2, 5])
def test_a_loop_over_zipped_tensors_includes_splitting_each(tmp_path, tensors):
    def body(job):
        for _ in range(tensors):
            with job.within("aten::unbind"):
                for _ in range(100):
                    job.run("aten::select", host=3)
        for _ in range(100):
            job.run("aten::eq", host=5)
        job.run("aten::mm", 100)

    result = torchwhy.explain(Loop(gpu=None).repeat(body).save(tmp_path))
    (found,) = (finding for finding in result.findings if finding.rule == "tensor-loop")
    assert found.gain_ms == pytest.approx(0.3 * tensors + 0.5, rel=0.1)
