"""Tells you why your PyTorch program is slow."""

__version__ = "0.1.0"
