"""Inference on a GPU through many layers, each too small to hide the cost of launching it."""

import torch
from timer import timed
from torch import nn

model = nn.Sequential(*(layer for _ in range(24) for layer in (nn.Linear(256, 256), nn.Tanh()))).cuda()
features = torch.randn(16, 256, device="cuda")
with torch.inference_mode():
    for _ in timed():
        model(features)
