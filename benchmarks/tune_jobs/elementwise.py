"""Inference through a chain of elementwise operators, each a pass over memory."""

import torch
from timer import timed
from torch import nn


class Polynomial(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.randn(8))

    def forward(self, x):
        y = torch.zeros_like(x)
        for weight in self.weights:
            y = y * x + weight
        return y.relu()


model = Polynomial()
features = torch.rand(1024, 1024)
with torch.inference_mode():
    for _ in timed():
        model(features)
