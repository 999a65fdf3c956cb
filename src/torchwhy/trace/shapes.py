"""Operator inputs, decoded only when asked for."""

from typing import Any, TypeVar

import msgspec

UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_Value = TypeVar("_Value")
_SCALARS = {"", "Scalar", "ScalarList", "Int", "Bool", "Double", "GenericList", "Device", "String", "None"}


def decode_or(default: _Value, text: bytes) -> _Value:
    """Arguments of the default's type. A trace can hold anything there."""
    try:
        return msgspec.json.decode(text, type=type(default), strict=False)
    except UNDECODABLE:
        return default


def decode_list(text: bytes) -> list[Any]:
    return decode_or([], text)


def describe_inputs(dims: bytes, dtypes: bytes) -> str:
    """The tensor inputs, as in `float[64, 128], float[128]`."""
    types = decode_list(dtypes)
    described = []
    for position, shape in enumerate(decode_list(dims)):
        dtype = str(types[position]) if position < len(types) else ""
        if shape or dtype not in _SCALARS:
            described.append(f"{dtype.removeprefix('c10::').removeprefix('TensorList')}{shape}")
    return ", ".join(described)
