"""Chrome's trace format, written a chunk at a time."""

from collections.abc import Iterator

import msgspec

from torchwhy.results.export.rewrite import Rewriter


def chrome_trace(rewriter: Rewriter) -> Iterator[bytes]:
    yield msgspec.json.encode(rewriter.header())[:-1] + b',"traceEvents":['
    for position, events in enumerate(filter(None, rewriter.chunks())):
        yield (b",\n" if position else b"\n") + b",\n".join(map(msgspec.json.encode, events))
    yield b"\n]}\n"
