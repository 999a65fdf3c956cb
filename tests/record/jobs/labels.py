"""Labels of the job's own that are open when windows switch: per run, per three steps, and per step."""

import torch
from common import DEVICE, STEPS, Net, batch, report
from torch.profiler import record_function

model = Net().to(DEVICE)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
with record_function("run"):
    for _ in range(STEPS // 3):
        with record_function("epoch"):
            for _ in range(3):
                with record_function("step"):
                    model(batch()).square().mean().backward()
                    optimizer.step()
                    optimizer.zero_grad()
report(*model.parameters())
