# Runs on: cpu

from harness import FIXED, Trainer, timed


def checksum(count):
    return sum(range(count))  # fault


trainer = Trainer()
for _ in timed():
    trainer.step()
    checksum(10 if FIXED else 600_000)
