"""How fast each operator ran, against what the device can do."""

import re

import msgspec
import numpy as np

from torchwhy.analysis.arithmetic import Cost, cost_of, has_formula, is_matrix_work
from torchwhy.analysis.peaks import Peak
from torchwhy.trace import nesting
from torchwhy.trace.arrays import Ints, Mask, flag, match_names, sum_by, take
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Role
from torchwhy.trace.shapes import describe_inputs

_TENSOR_CORES = re.compile(r"tf32|tensorop|s1688|nvjet|fmha|_MI\d+x")


class Rate(msgspec.Struct, frozen=True):
    """All calls of one operator on the same inputs. `cost` is that of one call."""

    name: str
    inputs: str
    calls: int
    cost: Cost
    ns: int  # on the device, or on the CPU for a job with none
    peak_tflops: float | None
    peak_bandwidth: float | None

    @property
    def tflops(self) -> float:
        return self.cost.flops * self.calls / self.ns / 1000

    @property
    def gb_per_s(self) -> float:
        return self.cost.bytes * self.calls / self.ns

    @property
    def shares(self) -> tuple[float | None, float | None]:
        """Of the peak rate, and of the peak bandwidth."""
        return (
            self.tflops / self.peak_tflops if self.peak_tflops else None,
            self.gb_per_s / self.peak_bandwidth if self.peak_bandwidth else None,
        )

    @property
    def bound(self) -> str | None:
        """Which of the two peaks limits it, by its arithmetic per byte."""
        of_rate, of_bandwidth = self.shares
        if of_rate is None or of_bandwidth is None:
            return None
        return "compute" if of_rate >= of_bandwidth else "bandwidth"


class Rates(msgspec.Struct, frozen=True):
    rates: list[Rate]
    complete: bool  # every matrix operation is among them


def operator_rates(
    events: Events, peak: Peak, chosen: Mask | bool = True, work: Mask | bool = True, matrix_only: bool = False
) -> Rates:
    host, device = events.host, events.device
    known = host.named(is_matrix_work if matrix_only else has_formula) & host.is_operator
    outer = nesting.outermost(host.parent, known)
    owner = take(nesting.nearest(host.parent, outer), device.launch)
    ns = sum_by(owner, device.duration * work, len(host)) if len(device) else host.duration
    on_tensor_cores = np.zeros(len(host) + 1, dtype=bool)
    on_tensor_cores[owner[match_names(device.names, device.name, _TENSOR_CORES.search)]] = True
    rows = np.flatnonzero(outer & chosen & (ns > 0))

    alike: dict[tuple[int, ...], list[int]] = {}
    keys = zip(*(column[rows].tolist() for column in (host.name, host.dims, host.dtypes, host.values)), strict=True)
    for key, row in zip(keys, rows.tolist(), strict=True):
        alike.setdefault(key, []).append(row)
    rates, complete = [], not _hides_matrix_work(events, owner)
    for (code, *texts), same in alike.items():
        name, (dims, dtypes, values) = host.names[code], (host.texts[text] for text in texts)
        if (cost := cost_of(name, dims, dtypes, values)) is None:
            complete &= not is_matrix_work(name)
            continue
        tflops = peak.tflops(cost.dtype, bool(on_tensor_cores[same[0]]))
        inputs = describe_inputs(dims, dtypes)
        rates.append(Rate(name, inputs, len(same), cost, int(ns[same].sum()), tflops, peak.bandwidth))
    return Rates(sorted(rates, key=lambda rate: (-rate.ns, rate.name, rate.inputs)), complete)


def _hides_matrix_work(events: Events, owner: Ints) -> bool:
    """Graph replays, libraries and fused operators do matrix work that has no formula here."""
    host, device = events.host, events.device
    fused = re.compile(r"aten::(?:\w*(?:lstm|gru|rnn)\w*|_native_multi_head_attention|cudnn_convolution\w*)$")
    if not len(device):
        return bool(host.named(fused.match).any())
    unowned = owner < 0
    looks_like = match_names(
        device.names, device.name, re.compile(r"(?i)gemm|nvjet|Cijk|matmul|fmha|flash|attn|_tem_").search
    )
    return bool((unowned & (looks_like | flag(host.having(Role.GRAPH_LAUNCH), device.launch))).any())
