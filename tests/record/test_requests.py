"""The passes of transformers' `generate`, which are not always one for each token."""

import pytest
import torch
import transformers
from record.recording import record, script

import torchwhy
from torchwhy.record.requests import Requests


@pytest.fixture
def requests_of():
    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=16, vocab_size=8, bos_token_id=0, eos_token_id=0)
    model, prompt = transformers.GPT2LMHeadModel(config).eval(), torch.ones(1, 10, dtype=torch.long)
    requests = Requests()
    requests.watch(on_start=lambda: None, is_profiling=lambda: False)
    model.register_forward_pre_hook(
        lambda *call: requests.before_call(call) if requests.watching else None, with_kwargs=True
    )

    def generate(**options):
        for _ in range(3):
            model.generate(prompt, min_new_tokens=6, max_new_tokens=6, pad_token_id=0, **options)
        return requests.to_json()

    yield generate
    requests.patches.undo()


def test_the_chunks_of_a_prompt_are_one_prefill(requests_of):
    assert [request["lengths"] for request in requests_of(prefill_chunk_size=4)] == [[10, 1, 1, 1, 1, 1]] * 3


def test_passes_that_check_guessed_tokens_are_not_timed_as_tokens(requests_of):
    assert requests_of(prompt_lookup_num_tokens=2) == []


def test_no_chunk_of_a_prompt_counts_as_a_token(tmp_path):
    job = """
        import torch, transformers
        config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=16, vocab_size=8, bos_token_id=0, eos_token_id=0)
        model, prompt = transformers.GPT2LMHeadModel(config).eval(), torch.ones(1, 12, dtype=torch.long)
        for _ in range(4):
            model.generate(prompt, min_new_tokens=4, max_new_tokens=4, pad_token_id=0, prefill_chunk_size=4)
        """
    folder = record(tmp_path, script(tmp_path, job), plan={"skip": 5, "warmup": 1, "active": 12}).folder
    statuses = [step.status for step in torchwhy.explain(folder).steps]
    assert [status == "prefill" for status in statuses] == [True, True, True, False, False, False] * 2
