"""Lightning, whose sanity validation looks like an inference loop until training starts."""

import logging

import torch
from common import DEVICE, STEPS, Net, report
from torch.utils.data import DataLoader

try:
    import lightning
except ImportError:
    import pytorch_lightning as lightning


class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = Net()

    def training_step(self, x):
        return self.net(x).square().mean()

    def validation_step(self, x):
        self.net(x)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


logging.disable(logging.INFO)  # Its tips vary from run to run.
task = Task()
trainer = lightning.Trainer(
    accelerator=DEVICE,
    max_steps=STEPS,
    num_sanity_val_steps=12,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
    enable_model_summary=False,
)
trainer.fit(task, DataLoader(torch.randn(8 * STEPS, 16), 8), DataLoader(torch.randn(96, 16), 8))
report(*task.parameters())
