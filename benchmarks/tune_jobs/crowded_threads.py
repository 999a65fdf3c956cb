"""Inference with far more threads than cores, as in a container that sees its host's."""

import os

import torch
from timer import timed
from torch import nn

torch.set_num_threads(16 * len(os.sched_getaffinity(0)))
model = nn.Sequential(*(layer for _ in range(8) for layer in (nn.Linear(256, 256), nn.GELU()))).eval()
features = torch.randn(256, 256)
with torch.inference_mode():
    for _ in timed():
        model(features)
