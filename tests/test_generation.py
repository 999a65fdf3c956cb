"""Prefill and decode in bare traces."""

import pytest
from builder import Loop

import torchwhy


def forward(job, length, us, batch=2, width=1000):
    job.run("aten::embedding", 5, **{"Input Dims": [[1000, 64], [batch, length]]})
    job.run("aten::embedding", 5, **{"Input Dims": [[4096, 64], [length]]})
    job.run("aten::linear", us)
    with job.within("aten::argmax", **{"Input Dims": [[batch, width]]}):
        job.run("aten::max", 5)
        job.sync(extra=0)


def requests(job, count=3, tokens=5):
    for _ in range(count):
        forward(job, 300, 20_000)
        for _ in range(tokens - 1):
            forward(job, 1, 2000)
        job.wait(50_000)  # between requests, and in neither phase
    return job


def test_latencies_throughput_and_cost(tmp_path):
    generation = torchwhy.explain(requests(Loop()).save(tmp_path), price=3.6).generation
    assert (generation.batch, generation.prompt_tokens, generation.new_tokens) == (2, 300, 5)
    assert (generation.first_token_ms, generation.token_ms) == pytest.approx((20, 2), rel=0.03)
    assert generation.tokens_per_s == pytest.approx(2 * 5 / 0.028, rel=0.03)
    assert generation.cost_per_million_tokens == pytest.approx(1000 / generation.tokens_per_s)
    for phase in (generation.prefill, generation.decode):
        assert phase.verdict == "compute" and sum(phase.ledger_ms.values()) == pytest.approx(phase.ms)


def test_each_phase_has_its_own_verdict(tmp_path):
    job = Loop()
    forward(job, 300, 20_000)
    for _ in range(5):
        forward(job, 1, 2)
    result = torchwhy.explain(job.save(tmp_path))
    assert (result.generation.prefill.verdict, result.generation.decode.verdict) == ("compute", "overhead")
    assert result.steps[0].status == "prefill" and "Each token" in result.findings[0].title


def test_a_missing_cache_is_found_without_any_kernels(tmp_path):
    job = Loop()
    for length in range(30, 36):
        forward(job, length, 500)
    job.events = [event for event in job.events if event["cat"] != "kernel"]
    result = torchwhy.explain(job.save(tmp_path))
    assert (result.verdict, [(each.rule, each.gain_ms) for each in result.findings]) == (
        "unknown",
        [("no-kv-cache", None)],
    )


def test_a_context_that_is_cropped_has_no_cache_either(tmp_path):
    job = Loop()
    for length in range(70, 76):
        forward(job, 64, 500)
        job.run("aten::cat", 2, **{"Input Dims": [[[2, length], [2, 1]], []]})
    assert torchwhy.explain(job.save(tmp_path)).findings[0].rule == "no-kv-cache"


def test_beams_are_not_output(tmp_path):
    job = Loop()
    for length in (30, 1, 1, 1):
        forward(job, length, 500, batch=6, width=3000)
    assert torchwhy.explain(job.save(tmp_path)).generation.batch == 2


def test_the_table_by_phase_and_of_one_phase(tmp_path):
    path = requests(Loop()).save(tmp_path)
    by_phase = torchwhy.table(path, by="phase").columns
    assert dict(zip(by_phase["name"], by_phase["calls"], strict=True)) == {"prefill": 3, "decode": 12}
    decode = torchwhy.table(path, phase="decode", contains="linear").columns
    assert (decode["calls"], decode["self_device_us"]) == ([12], [24_000])


@pytest.mark.parametrize(
    ("lengths", "width"), [([12, 13, 14, 15, 16], 2), ([128] * 5, 1000), ([9, 30, 31, 7, 50], 1000)]
)
def test_a_classifier_or_a_scorer_is_not_generating(tmp_path, lengths, width):
    job = Loop().repeat(lambda job: forward(job, lengths[job.number], 500, width=width), len(lengths))
    assert torchwhy.explain(job.save(tmp_path)).generation is None


@pytest.mark.parametrize(
    "labels",
    [
        ("execute_context_2(600)_generation_0(0)", "execute_context_0(0)_generation_8(8)"),
        ("step[EXTEND bs=2 toks=600]", "step[DECODE bs=8]"),
    ],
)
def test_a_servers_labels(tmp_path, labels):
    job = Loop()
    for decodes in (False, True, True, True):
        with job.within(labels[decodes], "user_annotation"):
            job.run("aten::mm", 2000 if decodes else 30_000)
            job.sync()
    generation = torchwhy.explain(job.save(tmp_path)).generation
    assert (generation.source, generation.batch, generation.prompt_tokens) == ("server", 8, 300)
    assert (generation.first_token_ms, generation.tokens_per_s) == pytest.approx((30, 4000), rel=0.02)


def test_the_corpus(corpus):
    before, after = (torchwhy.explain(corpus / f"kvcache-l40s/{name}.json.gz") for name in ("before", "after"))
    assert before.findings[0].rule == "no-kv-cache" and "no-kv-cache" not in [each.rule for each in after.findings]
    assert (after.generation.first_token_basis, after.generation.decode.verdict) == ("cold", "overhead")
    unexplained = torchwhy.explain(corpus / "tracelens/sglang_qwen3_decode.json.gz").generation
    assert (unexplained.batch, unexplained.token_ms) == (32, None)
