"""The matrix products with a model's weights: how many rows each is given, and how many bytes of weights it reads."""

from math import prod

import numpy as np

from torchwhy.analysis.arithmetic import ITEM_BYTES
from torchwhy.trace.arrays import Ints, groups, number_rows
from torchwhy.trace.columns import HostEvents
from torchwhy.trace.shapes import decode_list

PRODUCTS = r"aten::(?:linear|addmm|mm|matmul)"


def rows_and_weights(host: HostEvents, products: Ints) -> tuple[Ints, Ints]:
    """Both are 0 for a product of two activations, or one with no shapes."""
    rows, weights = np.zeros((2, len(products)), dtype=np.int64)
    for _, same in groups(number_rows(host.dims[products], host.name[products])[0]):
        first = products[same[0]]
        skip = host.names[host.name[first]] == "aten::addmm"
        try:
            left, right = decode_list(host.texts[host.dims[first]])[skip : skip + 2]
            item = ITEM_BYTES[decode_list(host.texts[host.dtypes[first]])[skip + 1]]
            if len(right) == 2 and all(type(n) is int and 0 < n < 2**24 for n in (*left, *right)):
                rows[same], weights[same] = prod(left[:-1]), prod(right) * item
        except (ValueError, TypeError, LookupError, OverflowError):
            continue
    return rows, weights
