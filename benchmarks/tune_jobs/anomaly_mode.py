"""Training with anomaly detection left on."""

import torch
from timer import timed
from torch import nn

torch.autograd.set_detect_anomaly(True)
model = nn.Sequential(*(layer for _ in range(12) for layer in (nn.Linear(128, 128), nn.LayerNorm(128), nn.GELU())))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, fused=True)
for _ in timed():
    features = torch.randn(64, 128)
    loss = nn.functional.mse_loss(model(features), features)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
