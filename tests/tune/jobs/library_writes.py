"""Saves over existing files through libraries, and prints what it loads back."""

import os

import numpy as np
import polars as pl
import safetensors.torch
import tokenizers
import torch

weights = {"w": torch.arange(3.0)}
os.rename("previous.pt", "backup.pt")
print(torch.load("backup.pt", mmap=True))
os.makedirs("new/folder")
for name in ("last.pt", "new/folder/last.pt"):
    torch.save(weights, name)
    print(torch.load(name), torch.load(name, mmap=True))
safetensors.torch.save_file(weights, "model.safetensors")
print(safetensors.torch.load_file("model.safetensors"))
torch.jit.trace(torch.nn.ReLU(), weights["w"]).save("traced.pt")
print(torch.jit.load("traced.pt")(weights["w"]))
np.save("array.npy", np.arange(3))
np.arange(3).tofile("array.bin")
np.memmap("mapped.bin", np.uint8, "r+")[0] = 7
print(np.load("array.npy"), np.fromfile("array.bin", int), np.fromfile("mapped.bin", np.uint8))
tokenizers.Tokenizer(tokenizers.models.BPE()).save("tokenizer.json")
print(tokenizers.Tokenizer.from_file("tokenizer.json").get_vocab())
pl.DataFrame({"loss": [1]}).write_parquet("log.parquet")
print(pl.read_parquet("log.parquet").rows())
