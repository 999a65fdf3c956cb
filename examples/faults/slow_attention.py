# Runs on: cpu gpu

import torch
from harness import DEVICE, DTYPE, FIXED, size, timed
from transformers import BertConfig, BertModel

config = BertConfig(
    vocab_size=128,
    hidden_size=size(64, 512),
    num_attention_heads=size(4, 8),
    intermediate_size=size(64, 1024),
    num_hidden_layers=2,
    max_position_embeddings=4096,
    attn_implementation="sdpa" if FIXED else "eager",
)
model = BertModel(config).to(DEVICE, DTYPE).eval()
tokens = torch.randint(128, (size(2, 16), size(768, 4096)), device=DEVICE)
with torch.inference_mode():
    for _ in timed():
        model(tokens)  # fault
