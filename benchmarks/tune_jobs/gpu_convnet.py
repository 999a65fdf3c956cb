"""Training a convolutional network on a GPU, in the layout that its kernels have to convert."""

import torch
from timer import timed
from torch import nn

layers = [nn.Conv2d(3, 128, 3, padding=1)]
for _ in range(4):
    layers += [nn.BatchNorm2d(128), nn.ReLU(), nn.Conv2d(128, 128, 3, padding=1, bias=False)]
model = nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.001, fused=True)
photos = torch.randn(64, 3, 64, 64, device="cuda")
for _ in timed():
    loss = model(photos).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
