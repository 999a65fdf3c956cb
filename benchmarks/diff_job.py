"""The jobs that benchmarks/diff.py records: python diff_job.py MODEL [PLANT].

A plant makes each step 15% longer, at the line that is marked with its name.
"""

import sys
import time
from itertools import takewhile

import torch
from torch import nn

PLANTED_SHARE = 0.15
SLEEP_OVERSHOOT = 60e-6
MODELS = {
    "mlp": lambda: (nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 512)), (256, 512)),
    "tiny": lambda: (nn.Sequential(*(m for _ in range(12) for m in (nn.Linear(16, 16), nn.Tanh()))), (8, 16)),
    "conv": lambda: (nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3)), (16, 3, 32, 32)),
    "encoder": lambda: (nn.TransformerEncoderLayer(128, 4, 256, batch_first=True), (8, 64, 128)),
}

device = "cuda" if torch.cuda.is_available() else "cpu"
model, shape = MODELS[sys.argv[1]]()
model, batch, plant = model.to(device), torch.randn(shape, device=device), "".join(sys.argv[2:])
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
extra, planted = torch.randn(96, 96), 0.0

while True:
    start = time.perf_counter()
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    loss.item()
    # Sized by the unprofiled steps, so that it is 15% however fast the machine is just now.
    if not torch.autograd._profiler_enabled() or not planted:
        planted += 0.25 * (PLANTED_SHARE * (time.perf_counter() - start) - planted)
    while_due = takewhile((time.perf_counter() + planted).__gt__, iter(time.perf_counter, None))
    if plant == "sleep":
        time.sleep(max(planted - SLEEP_OVERSHOOT, 0))  # sleep
    elif plant == "python":
        sum(while_due)  # python
    elif plant == "operators":
        all((extra @ extra).numel() for _ in while_due)  # operators
