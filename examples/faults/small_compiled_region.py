# Runs on: cpu

import torch
from harness import FIXED, timed
from torch import nn

activation = torch.tanh if FIXED else torch.compile(lambda x: torch.tanh(x))
layer, x, small = nn.Linear(256, 256), torch.randn(512, 256), torch.randn(8)


class Model(nn.Module):
    def forward(self):
        for _ in range(20):
            activation(small)  # fault
        return layer(x)


model = Model()
with torch.no_grad():
    for _ in timed():
        model()
