"""The causes of the ledger, and the phases of a step."""

from torchwhy.trace.kinds import Keyed


class Cause(Keyed):
    COMPUTE = 0
    OVERHEAD = 1
    INPUT = 2
    HOST = 3
    TRANSFER = 4
    COMMUNICATION = 5
    STARTUP = 6
    PROFILER = 7
    UNATTRIBUTED = 8


class Phase(Keyed):
    DATA = 0
    FORWARD = 1
    BACKWARD = 2
    OPTIMIZER = 3
    OTHER = 4
