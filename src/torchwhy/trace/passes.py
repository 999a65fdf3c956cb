"""Finds the forward passes of a language model that generates, and tells prefill from decode."""

import math
import re
from typing import TYPE_CHECKING, Literal

import msgspec
import numpy as np

from torchwhy.trace import nesting
from torchwhy.trace.arrays import FOREVER, NONE, Ints, Mask, distinct, run_starts, take
from torchwhy.trace.columns import HostEvents, Steps
from torchwhy.trace.kinds import Role
from torchwhy.trace.run import Request
from torchwhy.trace.shapes import decode_list

if TYPE_CHECKING:
    from torchwhy.trace.events import Events

MIN_DECODES = 2

_SAMPLERS = {"aten::argmax", "aten::multinomial", "aten::topk", "aten::max"}
_VLLM = re.compile(
    r"execute_(?:\d{1,9}_)?context_(\d{1,9})\((?:sq)?(\d{1,9})[^()]*\)_generation_(\d{1,9})\([^()]*\)$", re.ASCII
)
_SGLANG = re.compile(r"step\[(DECODE|EXTEND|MIXED) bs=(\d{1,9})(?: toks=(\d{1,9}))?", re.ASCII)


class Passes(msgspec.Struct, frozen=True):
    """On the host's clock. Each pass gives one token for each sequence, and a prefill begins a request."""

    source: Literal["recorded", "shapes", "server"]
    start: Ints
    end: Ints
    prefill: Mask
    batch: Ints
    length: Ints  # the tokens of one sequence that it was given

    def as_steps(self, rows: Mask) -> Steps:
        start, end = self.start[rows], self.end[rows]
        stretch = np.cumsum(np.append(False, start[1:] > end[:-1]))
        return Steps("passes", np.flatnonzero(rows), start, end, np.ones(len(start), dtype=bool), stretch)


def find_passes(events: "Events") -> Passes | None:
    host = events.host
    if host.having(Role.BACKWARD, Role.OPTIMIZER).any():
        return None
    if events.run and events.run.requests and events.steps.source == "recorded":
        return recorded_passes(events.steps, events.run.requests, events.origin_ns)
    if found := _labelled(host):
        return found
    found = _by_shapes(host, events.on_main_crew)
    # A run's shapes are copied from other steps, which are alike only if each is a whole request or one token.
    copied = events.run and found and len(found.start) <= len(events.steps) and (found.length > 1).any()
    return None if copied else found


def recorded_passes(steps: Steps, requests: list[Request], origin_ns: int) -> Passes:
    """The recorder's steps end as the model returns, so each is one pass, or one chunk of a prefill."""
    begun = np.array([request.start_ns for request in requests]) - origin_ns
    own = np.maximum(np.searchsorted(begun, steps.end) - 1, 0)
    last_chunk = np.array([max([request.start_ns, *request.chunk_starts_ns]) for request in requests]) - origin_ns
    prefill = last_chunk[own] >= steps.start
    length = [
        requests[n].lengths[0 if first else len(requests[n].lengths) // 2]
        for n, first in zip(own.tolist(), prefill.tolist(), strict=True)
    ]
    batch = np.array([request.batch for request in requests])[own]
    return Passes("recorded", np.maximum(steps.start, begun[own]), steps.end, prefill, batch, np.array(length))


def _labelled(host: HostEvents) -> Passes | None:
    labels = np.flatnonzero(host.having(Role.SERVER_PASS) & host.is_user_label)
    for describe in (_vllm_pass, _sglang_pass):
        known = {code: found for code in distinct(host.name[labels]).tolist() if (found := describe(host.names[code]))}
        if known:
            rows = labels[np.isin(host.name[labels], list(known))]
            rows = rows[np.argsort(host.start[rows], kind="stable")]
            prefill, batch, length = np.array([known[code] for code in host.name[rows].tolist()]).T
            start, following = host.start[rows], np.append(host.start[rows[1:]], FOREVER)
            # Sampling and scheduling lie between the labels. A longer pause is a server with nothing to do.
            busy = following - host.end[rows] <= np.maximum(host.duration[rows], 20_000_000)
            return Passes("server", start, np.where(busy, following, host.end[rows]), prefill > 0, batch, length)
    return None


def _vllm_pass(label: str) -> tuple[bool, int, int] | None:
    found = _VLLM.match(label)
    prompts, tokens, decoding = map(int, found.groups()) if found else (0, 0, 0)
    return (prompts > 0, prompts + decoding, max(tokens // max(prompts, 1), 1)) if prompts + decoding else None


def _sglang_pass(label: str) -> tuple[bool, int, int] | None:
    found = _SGLANG.match(label)
    if not found or not int(found[2]):
        return None
    return found[1] != "DECODE", int(found[2]), max(int(found[3] or 0) // int(found[2]), 1)


def _by_shapes(host: HostEvents, own: Mask) -> Passes | None:
    """A pass looks tokens up in an embedding table, and ends by choosing among as many tokens as that has."""
    if not host.dims.any() or "aten::embedding" not in host.names:
        return None
    lookups = _in_order(host, own & (host.name == host.names.index("aten::embedding")))
    if len(lookups) <= MIN_DECODES:
        return None
    is_sampler = host.named(_SAMPLERS.__contains__)
    samplers = _in_order(host, nesting.outermost(host.parent, own & is_sampler))
    shapes = {code: _shapes(host.texts[code]) for code in distinct(host.dims[np.append(lookups, samplers)]).tolist()}
    tables = [shapes[code] for code in host.dims[lookups].tolist()]
    widths = np.array([each[0][-1] if (each := shapes[code]) else 0 for code in host.dims[samplers].tolist()], int)
    sizes = dict.fromkeys(each[0][0] for each in tables if len(each) > 1)
    vocabulary = next((size for size in sizes if ((widths > 0) & (widths % size == 0)).sum() >= MIN_DECODES), None)
    if vocabulary is None:
        return None
    samplers = samplers[widths % vocabulary == 0]
    tokens = np.flatnonzero([len(each) > 1 and each[0][0] == vocabulary for each in tables])
    sampled = np.searchsorted(host.start[samplers], host.start[lookups[tokens]])
    first = run_starts(sampled)
    inputs = [tables[position][1] for position in tokens[first].tolist()]
    batch, length = np.array([math.prod(each[:-1]) for each in inputs]), np.array([each[-1] for each in inputs])
    start = host.start[lookups[tokens[first]]]
    prefill = _prefills(batch, length, _follows_append(host, start))
    if (~prefill).sum() < max(MIN_DECODES, prefill.sum()):
        return None
    # A beam search chooses among the tokens of all beams at once, and only one beam is output.
    beams = int(widths[widths % vocabulary == 0].max()) // vocabulary
    batch = batch // beams if beams and not (batch % beams).any() else batch
    last_sampler = np.append(sampled[first[1:]], len(samplers)) - 1
    chosen = take(host.end[samplers], np.where(last_sampler >= sampled[first], last_sampler, NONE))
    end = np.where(np.append(prefill[1:], True), chosen, np.append(start[1:], 0))
    keep = end > start
    return Passes("shapes", start[keep], end[keep], prefill[keep], batch[keep], length[keep])


def _follows_append(host: HostEvents, start: Ints) -> Mask:
    """Whether torch.cat added one token to a text of more, between each pass and the one before."""
    joins = _in_order(host, host.named("aten::cat".__eq__))

    def appends(code: int) -> bool:
        match decode_list(host.texts[code]):
            case [[[int(), int(length)], [int(), 1]], *_]:
                return length > 1
        return False

    joins = joins[np.isin(host.dims[joins], [code for code in distinct(host.dims[joins]).tolist() if appends(code)])]
    return np.asarray(np.diff(np.searchsorted(host.start[joins], start), prepend=0) > 0)


def _prefills(batch: Ints, length: Ints, appended: Mask) -> Mask:
    # A text that has outgrown the model's context is cropped to the same length again.
    longer = (np.diff(length) == 1) | ((np.diff(length) == 0) & appended[1:])
    goes_on = np.append(False, longer & (np.diff(batch) == 0) & (length[:-1] > 1))
    return np.asarray((length > 1) & ~goes_on)


def _in_order(host: HostEvents, wanted: Mask) -> Ints:
    rows = np.flatnonzero(wanted & host.finished)
    return rows[np.argsort(host.start[rows], kind="stable")]


def _shapes(text: bytes) -> list[list[int]]:
    """The leading inputs that are tensors with something in them."""
    found = []
    for shape in decode_list(text):
        if not (isinstance(shape, list) and shape and all(isinstance(n, int) and 0 < n < 2**31 for n in shape[:4])):
            break
        found.append(shape[:4])
    return found
