"""Sampling from a language model: one step per token."""

import torch
import transformers
from common import DEVICE, STEPS, report

config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=16, vocab_size=50, bos_token_id=0, eos_token_id=0)
model = transformers.GPT2LMHeadModel(config).to(DEVICE).eval()
prompt = torch.ones(1, 4, dtype=torch.long, device=DEVICE)
report(model.generate(prompt, do_sample=True, min_new_tokens=STEPS, max_new_tokens=STEPS, pad_token_id=0))
