"""A plain loop with a scheduler, accumulation, a gradient scaler and two optimizers, one a subclass."""

import torch
from common import DEVICE, STEPS, Net, batch, report


class Clipped(torch.optim.SGD):
    def step(self):
        torch.nn.utils.clip_grad_value_(self.param_groups[0]["params"], 1.0)
        return super().step()


model = Net().to(DEVICE)
second = torch.optim.SGD(model.head.parameters(), lr=0.01)
first = Clipped(model.layers.parameters(), lr=0.01, foreach=False)
scheduler = torch.optim.lr_scheduler.StepLR(first, 50)
scaler = torch.amp.GradScaler(DEVICE, init_scale=4.0)
for _ in range(STEPS):
    for _ in range(2):
        with torch.autocast(DEVICE):
            loss = model(batch()).square().mean()
        scaler.scale(loss).backward()
    scaler.step(first)
    scaler.step(second)
    scaler.update()
    scheduler.step()
    model.zero_grad()
report(*model.parameters())
