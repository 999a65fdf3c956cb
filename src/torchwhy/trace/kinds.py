"""What an event is. Free of NumPy, so that decoding can start before NumPy has loaded."""

from enum import IntEnum

import msgspec


class Keyed(IntEnum):
    """A number in columns, and a word in answers."""

    @property
    def key(self) -> str:
        return self.name.lower()


class Kind(Keyed):
    """The sorts of host event, outermost first: of two with the same span, the earlier is the parent."""

    LABEL = 0
    OPERATOR = 1
    CALL = 2  # into the device's runtime or driver
    TOOL = 3  # the tracing library's report on itself


class Role(IntEnum):
    """What a host event means for the analysis."""

    PLAIN = 0
    STEP = 1
    INPUT = 2
    OPTIMIZER = 3
    ZERO_GRAD = 4
    BACKWARD = 5
    COMPILING = 6
    COMPILED_REGION = 7
    COMPILED_GRAPH = 8
    COMPILED_WRAPPER = 9
    COLLECTIVE = 10
    LAUNCH = 11
    GRAPH_LAUNCH = 12
    COPY = 13
    SYNC = 14
    ALLOCATION = 15
    LOADING = 16
    CAPTURE_BEGIN = 17
    CAPTURE_END = 18
    PROFILER = 19
    STREAM_WAIT = 20
    UNENDED_STEP = 21  # the recorder's label for what followed a call that never came again
    QUEUE_FULL = 22
    SERVER_PASS = 23  # vLLM's or SGLang's label around one pass of the model


class Work(Keyed):
    """The sorts of device work."""

    KERNEL = 0
    COLLECTIVE = 1
    TRANSFER = 2  # between host and device, or between devices
    COPY = 3  # within the device
    FILL = 4


class Note(msgspec.Struct, frozen=True):
    """Something that was repaired, lost or left out."""

    code: str
    message: str
