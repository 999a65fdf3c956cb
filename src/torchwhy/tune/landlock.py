"""Has the Linux kernel refuse a process, and all that it starts, any write outside a few folders.

This stops what the guard in Python cannot see: shell commands, and libraries that it does not know.
"""

import ctypes
import os
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES = 38
# Write, remove, make, link and rename. Making a socket harms no file.
_CHANGES = sum(1 << bit for bit in (1, 4, 5, 6, 7, 8, 10, 11, 12, 13))
_TRUNCATE = 1 << 14


def _call(number: int, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments)]
    result = int(ctypes.CDLL(None, use_errno=True).syscall(*words))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _version() -> int:
    try:
        return _call(_CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def is_available() -> bool:
    return _version() >= 2  # The first version refuses every rename from one folder to another.


def confine_writes(folders: list[str]) -> None:
    rights = _CHANGES | (_TRUNCATE if _version() >= 3 else 0)
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    for folder in folders:
        descriptor = os.open(folder, os.O_RDONLY)
        _call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    ctypes.CDLL(None).prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
