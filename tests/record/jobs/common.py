"""What the jobs share. Each prints results that any change in its behaviour would alter."""

import hashlib
import os
import random
import sys

import torch
from torch import nn

DEVICE = os.environ.get("JOB_DEVICE", "cpu")
# Enough for every window, at the speed of these jobs.
STEPS = int(os.environ.get("JOB_STEPS", "700"))

torch.manual_seed(0)
random.seed(0)
torch.set_num_threads(1)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Sequential(nn.Linear(16, 16), nn.Dropout(0.1)) for _ in range(2))
        self.head = nn.Linear(16, 1)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).tanh()
        return self.head(x)


def batch():
    return torch.randn(8, 16, device=DEVICE)


def report(*tensors):
    values = repr([tensor.detach().cpu().tolist() for tensor in tensors])
    print("result", hashlib.sha256(values.encode()).hexdigest())
    print("random", torch.rand(1).item(), random.random())
    if dynamo := sys.modules.get("torch._dynamo.utils"):
        counters = dynamo.counters
        seen = [code() for code in sys.modules["torch._dynamo.convert_frame"].input_codes.seen]
        ours = [code.co_name for code in seen if code and "torchwhy/record" in code.co_filename]
        print("graphs", counters["stats"]["unique_graphs"], "recorder's frames", ours)
        print("breaks", sum(counters["graph_break"].values()), "recompiles", len(dynamo.guard_failures))
