import ast
import csv
import json

import pytest
import torch
from builder import Loop
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count
from transformers import GPT2Config, GPT2LMHeadModel

import torchwhy


def convolutions():
    layers = (
        nn.Conv2d(4, 8, 3, stride=2, padding=1),
        nn.Conv2d(8, 8, (3, 1), dilation=2),
        nn.ConvTranspose2d(8, 4, 4, 2, 1, 1),
    )
    return nn.Sequential(*layers, nn.Flatten(2), nn.Conv1d(4, 6, 5)), torch.randn(2, 4, 17, 20)


def encoder():
    return nn.TransformerEncoderLayer(32, 4, 48, batch_first=True), torch.randn(3, 10, 32)


def gpt():
    config = GPT2Config(
        vocab_size=99, n_embd=32, n_layer=2, n_head=2, attn_implementation="eager", bos_token_id=0, eos_token_id=0
    )
    model = GPT2LMHeadModel(config)
    return lambda tokens: model(tokens).logits, torch.randint(99, (2, 12))


def matrix_flops(work):
    with torch.profiler.profile(record_shapes=True) as profiler:
        work()
    frame = torchwhy.efficiency(profiler).frame.filter("is_matrix")
    return (frame["flops"] * frame["calls"]).sum()


@pytest.mark.parametrize("make", [convolutions, encoder, gpt])
def test_flops_agree_with_pytorchs_counter_forward_and_backward(make):
    model, x = make()
    with sdpa_kernel(SDPBackend.MATH):
        with FlopCounterMode(display=False) as counter:
            model(x).sum().backward()
        assert matrix_flops(lambda: model(x).sum().backward()) == counter.get_total_flops() > 0


def test_fused_attention_agrees_with_pytorchs_formula():
    query, key = torch.randn(2, 4, 16, 8, requires_grad=True), torch.randn(2, 4, 24, 8)
    shapes = query.shape, key.shape, key.shape
    counted = matrix_flops(lambda: nn.functional.scaled_dot_product_attention(query, key, key).sum().backward())
    assert counted == sdpa_flop_count(*shapes) + sdpa_backward_flop_count(query.shape, *shapes)


def test_flops_and_bytes_agree_with_the_corpus(corpus):
    compared = 0
    for folder in corpus.glob("*/*.expected"):
        rows = torchwhy.efficiency(folder.with_suffix(".json.gz")).frame.to_dicts()
        for table in folder.glob("*.csv"):
            for expected in csv.DictReader(table.read_text().splitlines()):
                shapes = [str(shape) for shape in ast.literal_eval(expected["Input Dims_first"]) if shape][:2]
                alike = [r for r in rows if r["name"] == expected["name"] and all(s in r["inputs"] for s in shapes)]
                # The other tool counts a bias as arithmetic; PyTorch's counter does not.
                # It also counts the gradient of a first layer's input, which is never computed.
                part = 0.5 if "[False, True" in expected["Concrete Inputs_first"] else 1
                masked = 2 if expected.get("param: causal") == "True" else 1  # and half of causal attention
                assert any(
                    row["flops"] == pytest.approx(float(expected["GFLOPS_first"]) * 1e9 * part * masked, rel=0.01)
                    and row["bytes"] == pytest.approx(float(expected["Data Moved (MB)_first"]) * 2**20 * part, rel=0.01)
                    for row in alike
                ), (table, shapes, expected["GFLOPS_first"], expected["Data Moved (MB)_first"], alike)
                compared += 1
    assert compared == 83


def product_and_sum(tmp_path, gpu):
    def step(job):
        shapes = {"Input Dims": [[10_000, 10_000]] * 2, "Input type": ["c10::BFloat16"] * 2}
        job.run("aten::mm", 4000, **shapes)
        job.run("aten::add", 1000, "elementwise", **shapes)

    return Loop(gpu).repeat(step).save(tmp_path)


def test_rates_against_a_known_peak(tmp_path):
    path = product_and_sum(tmp_path, "NVIDIA H100 80GB HBM3")
    product, addition = torchwhy.efficiency(path).frame.to_dicts()
    assert (product["tflops_per_s"], product["share_of_peak_rate"], product["bound"]) == (500, 500 / 989, "compute")
    assert (addition["gb_per_s"], addition["share_of_peak_bandwidth"], addition["bound"]) == (
        600,
        600 / 3350,
        "bandwidth",
    )
    assert torchwhy.explain(path).efficiency.mfu == pytest.approx(400 / 989, rel=0.01)


def test_an_unknown_device_gets_rates_and_no_peak_unless_given_one(tmp_path, cli):
    path = product_and_sum(tmp_path, "Acme Z1")
    product = json.loads(cli("efficiency", path, "--format", "json").stdout)["rows"][0]
    assert (product["tflops_per_s"], product["share_of_peak_rate"], product["bound"]) == (500, None, None)
    assert torchwhy.explain(path).efficiency.mfu is None
    assert torchwhy.explain(path, peak_tflops=800).efficiency.mfu == pytest.approx(0.5, rel=0.01)
    assert "50% compute" in " ".join(
        cli("efficiency", path, "--peak-tflops", 1000, "--peak-bandwidth", 2000).stdout.split()
    )


def test_the_measured_peak_is_in_the_form_of_the_options(cli):
    words = cli("peak").stdout.split()
    assert all(float(words[words.index(option) + 1]) > 0 for option in ("--peak-tflops", "--peak-bandwidth"))
