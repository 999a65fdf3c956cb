"""Opens a CUDA allocator snapshot. It is a pickle, and is read so that none of its code can run."""

import io
import pickle
import re
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from torchwhy.errors import TorchwhyError
from torchwhy.read.chunks import open_stream
from torchwhy.read.lookalikes import EXPORT_HINT

MAX_BYTES = 4 << 30

# Data can do harm too: tuples within tuples overflow the stack when they are hashed, and a high memo index
# allocates gigabytes. So the only tuples let through are pairs of numbers, as pool ids are, and indices are small.
_NUMBER = rb"(?:K.|M..|J....|\x8a\x05.{5}|\x8a\x06.{6})(?:\x95.{8})?"
_PLAIN_OPCODES = re.compile(
    rb"(?:h.|[\x94\]})(aesuN\x88\x89]|j....|%b(?:%b\x86)?|[q\x80].|r...\x00|[G\x95].{8})*+" % (_NUMBER, _NUMBER),
    re.DOTALL,
)
_LENGTH_BYTES = {pickle.SHORT_BINUNICODE: 1, pickle.SHORT_BINBYTES: 1, pickle.LONG1: 1, pickle.BINUNICODE: 4}
_CODE_OPCODES = (pickle.GLOBAL, pickle.STACK_GLOBAL, pickle.INST, pickle.EXT1, pickle.EXT2, pickle.EXT4)


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError("a snapshot names no class or function")


def read_plain_data(path: Path) -> Any:
    damaged = TorchwhyError(f"{path} is a pickle that is cut off or damaged. Copy or dump it again.")
    with open_stream(path) as (stream, _):
        try:
            data = b"".join(islice(iter(lambda: stream.read(1 << 20), b""), (MAX_BYTES >> 20) + 1))
        except Exception as error:  # each codec has error types of its own
            raise damaged from error
    if len(data) > MAX_BYTES:
        limit = f"{MAX_BYTES >> 30} GiB, which is past the limit for a snapshot"
        raise TorchwhyError(f"{path} holds over {limit}. Record with a lower max_entries.")
    opcode = _first_opcode_beyond_data(data)
    if opcode in _CODE_OPCODES:
        raise TorchwhyError(
            f"{path} is a pickle that would run code, so it was not loaded: a snapshot holds only data."
        )
    if opcode not in (pickle.STOP, b"") and data.endswith(pickle.STOP):
        raise TorchwhyError(
            f"{path} is a pickle that holds more than a memory snapshot does. It could run code, "
            f"so it was not loaded. {EXPORT_HINT}"
        )
    if opcode != pickle.STOP:
        raise damaged
    try:
        return _DataOnly(io.BytesIO(data)).load()
    except Exception as error:  # a damaged pickle can raise anything
        raise damaged from error


def _first_opcode_beyond_data(data: bytes) -> bytes:
    position = 0
    while plain := _PLAIN_OPCODES.match(data, position):
        opcode, position = data[plain.end() : plain.end() + 1], plain.end() + 1
        if not (width := _LENGTH_BYTES.get(opcode)):
            return opcode
        position += width + int.from_bytes(data[position : position + width], "little")
    return b""
