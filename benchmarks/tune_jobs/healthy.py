"""Training that spends its time in large matrix products."""

import torch
from timer import timed
from torch import nn

model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, fused=True)
features = torch.randn(512, 1024)
for _ in timed():
    loss = nn.functional.mse_loss(model(features), features)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
