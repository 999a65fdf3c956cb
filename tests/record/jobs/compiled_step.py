"""A whole step compiled, with graph breaks, and with a new shape that recompiles it inside a window."""

import torch
from common import DEVICE, STEPS, Net, batch, report

model = Net().to(DEVICE)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


@torch.compile(backend="aot_eager")
def train_step(x):
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


for step in range(STEPS):
    train_step(batch()[: 4 if step == 7 else 8])
report(*model.parameters())
