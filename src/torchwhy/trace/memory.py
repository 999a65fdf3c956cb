"""What is known about memory beyond the allocations and frees themselves."""

from typing import Annotated

import msgspec

from torchwhy.trace.arrays import Ints
from torchwhy.trace.kinds import Keyed
from torchwhy.trace.run import Site

Bytes = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Use(Keyed):
    """What a block of memory is for. The recorder writes the same names."""

    PARAMETERS = 0
    GRADIENTS = 1
    OPTIMIZER_STATE = 2
    ACTIVATIONS = 3
    TEMPORARIES = 4
    OTHER = 5


class Census(msgspec.Struct, frozen=True):
    """The tensors that Python could see at one moment, one row for each storage."""

    address: Ints
    size: Ints
    device: Ints  # NONE for the host's memory
    use: Ints


class Stacks(msgspec.Struct, frozen=True):
    """Where each memory event of a snapshot came from. The columns point into the lists, or are NONE."""

    sites: list[Site]
    operators: list[str]
    site: Ints
    operator: Ints
    retried: Ints  # the allocations that first emptied the cache
    # By device without a history: free bytes in segments that are partly in use, and the block that strands most.
    stranded: dict[int, tuple[int, int]]


class Variable(msgspec.Struct, frozen=True):
    name: str
    holds: str
    bytes: Bytes


class Failure(msgspec.Struct, frozen=True):
    """An allocation that ran out of memory."""

    device: int | None = None
    requested_bytes: Bytes | None = None
    free_bytes: Bytes | None = None  # on the device, outside PyTorch's cache
    allocated_bytes: Bytes | None = None
    reserved_bytes: Bytes | None = None
    site: Site | None = None
    uses: dict[str, Bytes] = {}
    variables: list[Variable] = []
