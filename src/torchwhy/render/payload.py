"""Packs the figures that a page's scripts draw. `templates/report/payload.js` unpacks them.

The text is base64, so nothing in it can end the element that holds it. Inside is deflated data: the length of a
JSON document, that document, and the bytes of its integer columns.
"""

import base64
import zlib

import msgspec
import numpy as np

from torchwhy.trace.arrays import Ints


def pack(figures: object) -> str:
    planes: list[bytes] = []

    def column(values: Ints) -> dict[str, list[int]]:
        # Neighbours are alike, so their differences are small, and the same byte of each compresses well together.
        steps = values.astype(np.int64)
        steps[1:] -= values[:-1]
        unsigned = ((steps << 1) ^ (steps >> 63)).astype("<u8")
        width, offset = (int(unsigned.max(initial=0)).bit_length() + 7) // 8, sum(map(len, planes))
        planes.append(unsigned.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes())
        return {"$column": [offset, len(values), width]}

    document = msgspec.json.encode(figures, enc_hook=column)
    data = b"".join([len(document).to_bytes(4, "little"), document, *planes])
    return base64.b64encode(zlib.compress(data, 1)).decode()
