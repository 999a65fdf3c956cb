"""The Trainer of transformers, with accumulation."""

import tempfile

import torch
import transformers
from common import DEVICE, STEPS, report

config = transformers.GPT2Config(
    n_layer=1, n_head=2, n_embd=16, vocab_size=50, bos_token_id=0, eos_token_id=0, attn_implementation="eager"
)
model = transformers.GPT2LMHeadModel(config)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(50, (64, 8))]
with tempfile.TemporaryDirectory() as output:
    arguments = transformers.TrainingArguments(
        output,
        max_steps=STEPS // 3,
        gradient_accumulation_steps=2,
        use_cpu=DEVICE == "cpu",
        report_to=[],
        save_strategy="no",
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    trainer.remove_callback(transformers.PrinterCallback)  # It prints timings.
    trainer.train()
report(*model.parameters())
