"""Training whose optimizer visits many small parameters one by one."""

import torch
from timer import timed
from torch import nn

torch.set_num_threads(1)
model = nn.Sequential(*(layer for _ in range(30) for layer in (nn.Linear(96, 96), nn.LayerNorm(96))))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
for _ in timed():
    features = torch.randn(8, 96)
    loss = nn.functional.mse_loss(model(features), features)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
