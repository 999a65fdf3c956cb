"""Says what a file is when it is not a profiler trace, and what to pass instead."""

import re
from pathlib import Path

from torchwhy.errors import TorchwhyError

EXPORT_HINT = "Pass the file that prof.export_chrome_trace() writes, or record one with `torchwhy run`."

_JSON_OBJECT = rb"(?:\xef\xbb\xbf)?\s*\{"
_ARCHIVE = rb"PK\x03\x04|.{257}ustar[\x00 ]"
_KNOWN = {
    rb"(?:\xef\xbb\xbf)?\s*$": "is empty",
    _JSON_OBJECT + rb'(?=.*"nodes"\s*:\s*\[)': "is a PyTorch Execution Trace (a graph with no timeline)",
    rb"\s*\[\s*\[": "looks like a memory timeline from export_memory_timeline()",
    rb"PK\x03\x04.*data\.pkl": "is a checkpoint from torch.save()",
    _ARCHIVE: "is an archive: unpack it first",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text: save it as UTF-8",
    rb"version https://git-lfs": "is a Git LFS pointer: fetch the real file with `git lfs pull`",
    rb"SQLite format 3|NVIDIA Tegra Profiler": "is a database or an Nsight report",
    rb".*brain\.Event": "is a TensorBoard event file",
    rb"(?i:\s*<(?:!doctype|html))": "is a web page",
    rb".*Self CPU": "is a printed key_averages() table",
    rb"#!|.*\b(?:import|from) torch": "is a script: `torchwhy run` records one",
    _JSON_OBJECT: 'starts like JSON, but has no "traceEvents" list',
}
_SNIFF_BYTES = 1 << 16


class IsPickle(TorchwhyError):
    """It is no trace, but may be a memory snapshot."""


def is_archive(start: bytes) -> bool:
    return bool(re.match(_ARCHIVE, start, re.DOTALL))


def may_be_trace(start: bytes) -> bool:
    """Whether it is worth reading on for the event list."""
    return bool(re.match(_JSON_OBJECT, start)) and b'"nodes"' not in start[:_SNIFF_BYTES]


def refusal(path: Path, start: bytes) -> TorchwhyError:
    start = start[:_SNIFF_BYTES]
    if re.match(rb"\x80[\x02-\x05]|c[\w.]+\n[\w.]+\n[(p]|\([dl]p0\n|[}\]]q\x00", start):
        return IsPickle(f"{path} is a Python pickle. {EXPORT_HINT}")
    what = next((what for sign, what in _KNOWN.items() if re.match(sign, start, re.DOTALL)), "is not a profiler trace")
    return TorchwhyError(f"{path} {what}." if ": " in what else f"{path} {what}. {EXPORT_HINT}")
