"""A job as the rules see it: a few typical steps, and short ways to ask about them."""

import re
from functools import cached_property

import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.peaks import Peak
from torchwhy.analysis.phases import updating
from torchwhy.analysis.places import Places, Spots
from torchwhy.analysis.replay import Change, Factors, HostFactors
from torchwhy.analysis.sample import Sample
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Floats, Ints, Mask, distinct, flag, mask_of, match_names, sum_by, take
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Role
from torchwhy.trace.run import Facts
from torchwhy.trace.shapes import decode_list
from torchwhy.wording import counted, duration


class Job:
    """`host` and `device` hold the sampled steps alone, and masks and rows refer to them."""

    def __init__(
        self,
        whole: Events,
        account: Account,
        sample: Sample,
        work: Ints,
        ledger_ms: Floats,
        verdict: Cause,
        device_name: str,
        peak: Peak,
    ) -> None:
        self.whole, self.account, self.sample, self.verdict = whole, account, sample, verdict
        self._whole_rows = np.flatnonzero((whole.host.start >= sample.start) & (whole.host.start < sample.end))
        self.events = whole.only(self._whole_rows, work)
        self.host, self.device = self.events.host, self.events.device
        self.on_gpu = account.device is not None
        self.facts = whole.run.facts if whole.run else Facts()
        self.ledger_ms, self.step_ms = ledger_ms, float(ledger_ms.sum())
        self.places = Places(whole)
        self.each_step = "in all" if whole.steps.source == "window" else "a step"
        self.device_name, self.peak = device_name, peak
        self.decoding = whole.passes is not None and not whole.passes.prefill.all()
        self.span = Intervals.span(sample.start, sample.end)
        self.claimed = Intervals.none()  # host time that an earlier rule has explained
        self.rates = dict.fromkeys(Cause, 1.0)  # from sampled time to reported time
        self.unprofiled_rate = 1.0  # the one for the cause of the rule at work
        self._work = work
        self._doing: dict[Cause, Intervals] = {}

    # Figures

    def ms(self, ns: float) -> float:
        """Per step, from a total over the sample."""
        return float(ns) / self.sample.count / 1e6

    def time(self, ns: float) -> str:
        return f"{duration(self.ms(ns) * self.unprofiled_rate)} {self.each_step}"

    def length(self, time: Intervals) -> str:
        """As `time`, for stretches with several causes, which the profiler slows unequally."""
        ns = sum(time.both(self.doing(cause)).total * rate for cause, rate in self.rates.items())
        return self.time(time.total) if self.on_gpu else f"{duration(self.ms(ns))} {self.each_step}"

    def many(self, count: float, noun: str, plural: str | None = None) -> str:
        """A count over the sample, per step."""
        value = count / self.sample.count
        return counted(round(value), noun, plural) if value >= 0.95 else f"{value:.2g} {plural or noun + 's'}"

    def share(self, cause: Cause) -> float:
        return float(self.ledger_ms[cause]) / self.step_ms

    # Choosing events

    def named(self, pattern: str) -> Mask:
        """PyTorch's and the runtime's events whose whole name matches. The job's own never do."""
        return self.host.named(re.compile(f"(?:{pattern})$").match)

    def work_named(self, pattern: str) -> Mask:
        """The device work with this anywhere in its name."""
        return match_names(self.device.names, self.device.name, re.compile(pattern).search)

    def having(self, *roles: Role) -> Mask:
        return self.host.having(*roles) & self.events.on_main_crew

    def inside(self, outer: Mask) -> Mask:
        return nesting.inside(self.host.parent, outer) if outer.any() else outer

    def holding(self, inner: Mask) -> Mask:
        """These events, and all that they lie inside."""
        return nesting.holding(self.host.parent, inner) if inner.any() else inner

    def outermost(self, rows: Mask) -> Mask:
        return nesting.outermost(self.host.parent, rows) if rows.any() else rows

    def mask(self, rows: Ints) -> Mask:
        return mask_of(rows, len(self.host))

    def with_backward(self, forward: Mask) -> Mask:
        """These operators, and the backward work that differentiates them."""
        return forward | flag(self.inside(forward), self.events.forward)

    def launched_in(self, outer: Mask) -> Mask:
        return flag(self.inside(outer), self.device.launch)

    @cached_property
    def calls(self) -> Ints:
        """The operators that the model's code and its backward pass call, in each thread's order."""
        apart = self.inside(self.having(Role.INPUT, Role.COMPILING))
        apart = apart | updating(self.events).covers(self.host.start)
        return np.flatnonzero(
            self.outermost(self.named(r"aten::.*") & self.host.is_operator & self.events.on_main_crew) & ~apart
        )

    def first_dtype_is(self, *dtypes: str) -> Mask:
        codes = distinct(self.host.dtypes).tolist()
        wanted = [code for code in codes if any(dtype in dtypes for dtype in decode_list(self.host.texts[code])[:1])]
        table = np.zeros(len(self.host.texts), dtype=bool)
        table[wanted] = True
        return table[self.host.dtypes]

    # Time

    def doing(self, cause: Cause) -> Intervals:
        """When the host was at this, whether or not a device waited for it."""
        if cause not in self._doing:
            self._doing[cause] = self.account.segments.activity.where(cause, self.sample.start, self.sample.end)
        return self._doing[cause]

    def dispatching(self, rows: Mask) -> Intervals:
        return self.host.union(rows).both(self.doing(Cause.OVERHEAD))

    @cached_property
    def work_ns(self) -> Ints:
        """For each host event, the device time that it launched; with no device, its own length."""
        if not self.on_gpu:
            return self.host.duration
        return nesting.subtree_sums(self.host.parent, sum_by(self.device.launch, self.device.duration, len(self.host)))

    def cost(self, rows: Mask) -> int:
        return int(self.work_ns[self.outermost(rows)].sum())

    # Changes

    def faster_work(self, work: Mask, factors: Factors) -> Change:
        return Change(device=[(self._work[work], factors)])

    def faster(self, rows: Mask, factors: HostFactors) -> Change:
        """The real work of these operators takes this much of its time, on the device or on the CPU."""
        if self.on_gpu:
            return self.faster_work(self.launched_in(rows), factors)
        return Change(host=[(self.host.union(rows).without(self.doing(Cause.OVERHEAD)), factors)])

    # Places

    def at(self, rows: Mask | Ints, weight: Ints | None = None) -> Spots:
        """These host events, with backward work at its forward operator."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else np.asarray(rows, dtype=np.int64)
        forward = take(self.events.forward, rows)
        origin = np.where(forward == NONE, rows, forward)
        weight = self.host.duration[rows] if weight is None else weight
        return Spots(self.host.thread[origin], self.host.start[origin], weight, self._whole_rows[rows])

    def at_work(self, work: Mask) -> Spots:
        work = work & (self.device.launch != NONE)
        return self.at(self.device.launch[work], self.device.duration[work])

    def during(self, time: Intervals) -> Spots:
        """These stretches of the main thread, cut wherever the user's code moves on."""
        code = self.places.code
        edges = distinct(np.concatenate([time.edges, code.start, code.end]))
        within = time.covers(edges[:-1])
        start = edges[:-1][within]
        return Spots(np.full(len(start), self.events.main_thread), start, edges[1:][within] - start)
