"""Tells the user's own source files from those of libraries."""

from __future__ import annotations

import os
import sys
from types import FrameType

import torch

from .patches import hide_from_dynamo

_HERE = os.path.dirname(__file__)
_OURS = os.path.dirname(_HERE) if os.path.basename(os.path.dirname(_HERE)) == "torchwhy" else _HERE
TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
_LIBRARY_FOLDERS = (os.path.dirname(os.__file__) + os.sep, TORCH_FOLDER, _OURS + os.sep)
_LIBRARY_MARKS = ("site-packages", "dist-packages", "torchinductor_", "sitecustomize.py")


def is_user_file(file: str) -> bool:
    if file.startswith("<"):
        return file.startswith(("<ipython", "<stdin")) or (file == "<string>" and sys.argv[:1] == ["-c"])
    if not file.startswith(_LIBRARY_FOLDERS) and not any(mark in file for mark in _LIBRARY_MARKS):
        return True
    # An installed package that is run with -m is the user's program too.
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    package = spec.name.partition(".")[0] if spec else None
    if package in (None, "torch", "torchwhy", "pytest", "IPython", "ipykernel_launcher"):
        return False
    return f"-packages{os.sep}{package}{os.sep}" in file


def nearest_user_frame(frame: FrameType | None) -> FrameType | None:
    while frame is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


hide_from_dynamo(is_user_file, nearest_user_frame)
