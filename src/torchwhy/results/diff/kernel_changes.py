"""The kernels that came, went or merged between two sides, and what launching and compiling cost each."""

from collections.abc import Iterator
from typing import Literal

from torchwhy.analysis.diff.breakdown import WRAPPERS
from torchwhy.analysis.diff.fusion import Fusion, find_fusions
from torchwhy.analysis.diff.launches import Launches
from torchwhy.knowledge.kernels import short_name
from torchwhy.results.diff.comparison import Kernel, Kernels, Merge, Wrappers
from torchwhy.results.diff.sides import Recording
from torchwhy.wording import counted, duration, how_many, listed, percent

BUSY_SHARE = 0.9


def kernel_changes(a: Launches, b: Launches) -> Kernels | None:
    if a.on_device != b.on_device:
        return None
    merged = [_merge(each, "b", a.on_device) for each in find_fusions(a, b)]
    merged += [_merge(each, "a", a.on_device) for each in find_fusions(b, a)]
    ours, theirs = (sum(tally.calls for tally in side.kernels.values()) for side in (a, b))
    return Kernels(
        on_device=a.on_device,
        count=(ours, theirs),
        launch_calls=(a.launch_calls, b.launch_calls),
        graph_replays=(a.graph_replays, b.graph_replays),
        host_ms=(a.host_ms, b.host_ms),
        appeared=_only_in(b, a),
        vanished=_only_in(a, b),
        merged=merged,
    )


def _only_in(side: Launches, other: Launches) -> list[Kernel]:
    known = {_identity(name) for name in other.by_kernel()}
    own = [Kernel(name, each.calls, each.ms) for name, each in side.by_kernel().items() if _identity(name) not in known]
    return sorted(own, key=lambda kernel: -kernel.ms)


def _identity(kernel: str) -> str:
    """Inductor numbers its kernels, and one more in front renumbers the rest."""
    return (
        kernel[kernel.find("cpp_fused") * ("cpp_fused" in kernel) :].rstrip("0123456789")
        if "_fused" in kernel
        else kernel
    )


def _merge(fusion: Fusion, side: Literal["a", "b"], on_device: bool) -> Merge:
    operators, into = listed(fusion.operators, 4), listed([short_name(name) for name in fusion.into], 2)
    before, after = how_many(fusion.kernels_before), how_many(fusion.kernels_after)
    if fusion.level == "dispatcher":
        product = {True: "the same GEMM kernel", False: "another GEMM kernel", None: "the product"}[fusion.same_product]
        message = (
            f"Fused in the dispatcher only: {' and '.join(fusion.operators)} are one {into}, "
            f"which copies the bias into the output ({short_name(fusion.copy or '')}) and then runs {product}. "
            f"That is still {after} {'GPU operations' if on_device else 'passes over the output'} a step."
        )
    else:
        message = f"Fused in the kernel: {operators} run as {into}, {after} a step in place of {before}."
    return Merge(fusion.level, side, fusion.operators, fusion.into, message)


def wrapper_costs(a: Recording, b: Recording) -> Wrappers | None:
    ours, theirs = a.launches.wrappers, b.launches.wrappers
    if not ours.calls and not theirs.calls:
        return None
    exposed = [min(each.breakdown.by_operator.get((WRAPPERS, ""), 0), each.launches.wrappers.ms) for each in (a, b)]
    return Wrappers((ours.calls, theirs.calls), (ours.ms, theirs.ms), (exposed[0], exposed[1]))


def launch_remarks(a: Recording, b: Recording, wrappers: Wrappers | None) -> Iterator[str]:
    ours, theirs = a.launches, b.launches
    if ours.on_device and theirs.on_device and bool(ours.graph_replays) != bool(theirs.graph_replays):
        side, graphs, plain = ("B", theirs, a) if theirs.graph_replays else ("A", ours, b)
        busy = plain.timing.device_share
        yield (
            f"{side} replays {counted(max(round(graphs.graph_replays), 1), 'CUDA graph')} a step. The host makes "
            f"{how_many(ours.launch_calls)} launches in {duration(ours.host_ms)} in A, and "
            f"{how_many(theirs.launch_calls)} in {duration(theirs.host_ms)} in B."
        ) + (
            f" Without graphs the GPU is already busy {percent(busy)} of the time, so they have little to win."
            * (busy >= BUSY_SHARE)
        )
    if wrappers:
        costs = [
            f"{duration(ms)} a step in {name} ({counted(max(round(calls), 1), 'compiled call')}"
            + (f"; the GPU waits {duration(exposed)} for them)" if each.launches.on_device else ")")
            for name, each, calls, ms, exposed in zip(
                "AB", (a, b), wrappers.calls, wrappers.host_ms, wrappers.exposed_ms, strict=True
            )
            if calls
        ]
        yield f"Under the profiler, torch.compile's guards and wrappers take {' and '.join(costs)}."
