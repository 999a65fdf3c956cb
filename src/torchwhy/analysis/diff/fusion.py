"""Which kernels became one, and whether that happened in a kernel or only in the dispatcher."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Literal

import msgspec

from torchwhy.analysis.diff.launches import Launch, Launches, Tally

MOST_IN_ONE = 30  # kernels; more that vanish did not all go into one
LAYERS_MAY_DIFFER = 0.35

_Test = Callable[[Launch], object]
_LAYERS = ("aten::mm", "aten::addmm", "aten::convolution")
_WITH_BIAS = {"aten::addmm": "aten::mm", "aten::baddbmm": "aten::bmm"}
_COPY = re.compile(r"(?i)memcpy|copy")
_FILL = re.compile(r"(?i)memset|fill")
_GENERATED = re.compile(r"(?:triton_\w+?|cpp)_fused(_\w+)")
ATTENTION = re.compile(r"(?i)flash|fmha|sdpa|_attention|attn_fwd")
_IN_ATTENTION = re.compile(r"aten::_?(?:safe_)?(?:softmax\w*|bmm|baddbmm|masked_fill_?|where|tril|triu|mul|div|add_?)$")
_ON_LISTS = re.compile(r"aten::_(?:foreach|fused)_(?!sdp|rms|dropout)")
_ON_PARAMETERS = re.compile(r"aten::(?:add|mul|div|lerp|addcmul|addcdiv|sqrt|zero|fill)_?$")


class Fusion(msgspec.Struct, frozen=True):
    """`dispatcher`: fewer operators, and as many kernels. Counts are per step."""

    level: Literal["kernel", "dispatcher"]
    operators: list[str]
    into: list[str]
    kernels_before: float
    kernels_after: float
    same_product: bool | None = None  # whether the matrix product kept its kernel; None if that is not known
    copy: str | None = None  # the copy that stands in for the addition


def find_fusions(a: Launches, b: Launches) -> Iterator[Fusion]:
    """What B runs together that A ran apart. Nothing, unless the two look like one model."""
    ours, theirs = (sum(side.operators.get(name, 0) for name in _LAYERS) for side in (a, b))
    if abs(ours - theirs) > LAYERS_MAY_DIFFER * max(ours, theirs) and not (a.graph_replays or b.graph_replays):
        return
    for fused, product in _WITH_BIAS.items():
        if found := _bias_fusion(a, b, fused, product):
            yield found
    # Under a graph's replay no kernel has an operator, so only kernels that are gone by name count.
    still_run = b.by_kernel()
    fewer = {kernel: tally.calls - still_run.get(kernel, Tally()).calls for kernel, tally in a.by_kernel().items()}
    gone = {each: min(tally.calls, fewer[each.kernel]) for each, tally in a.kernels.items() if fewer[each.kernel] > 0.5}
    new = {launch: tally for launch, tally in b.kernels.items() if launch.kernel not in fewer}

    def merge(fused: _Test, absorbed: _Test, most: float = math.inf) -> Iterator[Fusion]:
        into = {launch: tally for launch, tally in new.items() if fused(launch)}
        lost = {launch: calls for launch, calls in gone.items() if absorbed(launch)}
        before, after = sum(lost.values()), sum(tally.calls for tally in into.values())
        if after and after + 0.5 < before <= most * after:
            operators = sorted(lost, key=lambda launch: -a.kernels[launch].ms)
            yield Fusion("kernel", _once(each.operator for each in operators), _heaviest(into), before, after)
            for launch in lost:
                del gone[launch]

    if {"bmm", "softmax"} <= {_bare(launch.operator).removeprefix("safe_") for launch in gone}:
        yield from merge(
            lambda each: ATTENTION.search(each.kernel), lambda each: _IN_ATTENTION.match(each.operator), MOST_IN_ONE
        )
    # Generated kernels are named after the operators in them.
    names = " ".join(f"{match[1]}_" for launch in new if (match := _GENERATED.search(launch.kernel)))

    def is_named(launch: Launch) -> bool:
        return not launch.operator.endswith("mm") and any(f"_{_bare(name)}_" in names for name in launch[1:] if name)

    yield from merge(lambda each: _GENERATED.search(each.kernel), is_named, MOST_IN_ONE)
    if not any(map(_ON_LISTS.match, a.operators)) and any(map(_is_backward, a.operators)):
        yield from merge(lambda each: _ON_LISTS.match(each.operator), lambda each: _ON_PARAMETERS.match(each.operator))


def _is_backward(operator: str) -> bool:
    return operator.startswith("autograd::")


def _bias_fusion(a: Launches, b: Launches, fused: str, product: str) -> Fusion | None:
    def more(*names: str) -> float:
        return sum(b.operators.get(name, 0) - a.operators.get(name, 0) for name in names)

    count = min(more(fused), -more(product), -more("aten::add", "aten::add_"))
    under = {launch: tally for launch, tally in b.kernels.items() if fused in (launch.operator, launch.caller)}
    under = {launch: tally for launch, tally in under.items() if not _FILL.search(launch.kernel)}
    if count < 0.5 or not under:
        return None
    copies = {launch: tally for launch, tally in under.items() if _COPY.search(launch.kernel)}
    copied_before = sum(
        tally.calls
        for each, tally in a.kernels.items()
        if fused in (each.operator, each.caller) and _COPY.search(each.kernel)
    )
    products = {launch.kernel for launch in under if launch not in copies}
    same = products <= {launch.kernel for launch in a.kernels} if b.on_device else None
    if sum(tally.calls for tally in copies.values()) - copied_before >= count / 2:
        return Fusion("dispatcher", [product, "aten::add"], [fused], 2 * count, 2 * count, same, _heaviest(copies)[0])
    return Fusion("kernel", [product, "aten::add"], [fused], 2 * count, count, same)


def _heaviest(kernels: dict[Launch, Tally]) -> list[str]:
    return _once(launch.kernel for launch in sorted(kernels, key=lambda launch: -kernels[launch].ms))


def _once(names: Iterator[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))


def _bare(operator: str) -> str:
    return operator.rpartition("::")[2].strip("_")
