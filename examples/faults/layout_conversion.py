# Runs on: gpu

import torch
from harness import DEVICE, DTYPE, FIXED, convnet, timed

layout = torch.channels_last if FIXED else torch.contiguous_format
model = convnet(64).to(DEVICE, DTYPE, memory_format=layout)
x = torch.randn(256, 3, 128, 128, device=DEVICE, dtype=DTYPE).to(memory_format=layout)
with torch.inference_mode():
    for _ in timed():
        model(x)  # fault
