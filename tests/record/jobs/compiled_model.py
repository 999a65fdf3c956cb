"""A compiled model with a hook, which makes Dynamo trace Module.__call__, and a compiled optimizer."""

import os

import torch
from common import DEVICE, STEPS, Net, batch, report

backend = os.environ.get("JOB_BACKEND", "aot_eager")
model = Net().to(DEVICE)
model.head.register_forward_hook(lambda module, inputs, output: output * 2)
compiled = torch.compile(model, backend=backend, fullgraph=True)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
update = torch.compile(optimizer.step, backend="eager")
for _ in range(STEPS):
    compiled(batch()).square().mean().backward()
    update()
    optimizer.zero_grad()
report(*model.parameters())
