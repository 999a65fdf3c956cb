"""The answer of `efficiency`: one row for each operator and set of shapes."""

from typing import Any

import msgspec
import numpy as np

from torchwhy.analysis.peaks import Peak
from torchwhy.analysis.roofline import operator_rates
from torchwhy.analysis.scope import Scope, choose_device, require_timings
from torchwhy.analysis.views import Selection
from torchwhy.errors import TorchwhyError
from torchwhy.results.caveats import rank_notes
from torchwhy.results.machine import Machine
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Note
from torchwhy.wording import NO_SHAPES


class EfficiencyTable(msgspec.Struct, frozen=True):
    """`flops` and `bytes` are per call. Shares and `bound` are null where the device's peak is not known."""

    device: str
    peak: Peak
    columns: dict[str, list[Any]]
    health: list[Note]


def efficiency_table(events: Events, scope: Scope, machine: Machine) -> EfficiencyTable:
    require_timings(events)
    if not events.host.dims.any():
        raise TorchwhyError(NO_SHAPES)
    device, selection = choose_device(events, scope.device), Selection(events, scope)
    name = events.device_name(device) or ("the CPU" if device is None else "the device")
    peak = machine.peak(name)
    rates = operator_rates(events, peak, selection.time.covers(events.host.start), np.asarray(selection.work)).rates
    columns: dict[str, list[Any]] = {
        "name": [rate.name for rate in rates],
        "inputs": [rate.inputs for rate in rates],
        "calls": [rate.calls for rate in rates],
        "time_us": [rate.ns / 1000 for rate in rates],
        "flops": [rate.cost.flops for rate in rates],
        "bytes": [rate.cost.bytes for rate in rates],
        "tflops_per_s": [rate.tflops for rate in rates],
        "gb_per_s": [rate.gb_per_s for rate in rates],
        "share_of_peak_rate": [rate.shares[0] for rate in rates],
        "share_of_peak_bandwidth": [rate.shares[1] for rate in rates],
        "bound": [rate.bound for rate in rates],
        "is_matrix": [rate.cost.is_matrix for rate in rates],
    }
    return EfficiencyTable(name, peak, columns, [*events.health, *rank_notes(events)])
