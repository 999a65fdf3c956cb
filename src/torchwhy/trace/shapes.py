"""Operator inputs, decoded only when asked for."""

from typing import Any

import msgspec

_SCALARS = {"", "Scalar", "ScalarList", "Int", "Bool", "Double", "GenericList", "Device", "String", "None"}


def decode_list(text: bytes) -> list[Any]:
    try:
        return msgspec.json.decode(text, type=list[Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return []


def describe_inputs(dims: bytes, dtypes: bytes) -> str:
    """The tensor inputs, as in `float[64, 128], float[128]`."""
    types = decode_list(dtypes)
    described = []
    for position, shape in enumerate(decode_list(dims)):
        dtype = str(types[position]) if position < len(types) else ""
        if shape or dtype not in _SCALARS:
            described.append(f"{dtype.removeprefix('c10::').removeprefix('TensorList')}{shape}")
    return ", ".join(described)
