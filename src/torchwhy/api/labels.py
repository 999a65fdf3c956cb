"""`label`, unwrapped: torch.compile must meet the recorder's own function."""

from torchwhy.record.label import label

__all__ = ["label"]
