"""The changes that can be tried, and which of them a profile calls for."""

import math
from collections.abc import Iterator
from enum import Enum

import msgspec

from torchwhy.results.explanation import Explanation
from torchwhy.results.tuning import Setting
from torchwhy.tune.run_report import Job

MAX_WORKERS = 16
WORKERS_PER_CORE = 4  # Workers that wait for a disk need no core of their own.
MAX_PREFETCH = 8
LEAST_SHARE = 0.05  # of the step, that a change must act on to be tried without a finding
MOSTLY = 0.5
_FUSABLE = {"Adam", "AdamW", "SGD", "Adagrad"}
_FOR_COMPILE = ("unfused-elementwise", "small-operators", "tensor-loop", "hidden-copy", "slow-attention")


class Risk(Enum):
    NONE = "does the same arithmetic on the same numbers"
    CHECKED = "may draw other random numbers, so it needs a comparison"
    PRECISION = "lowers the precision, however small the drift in a few steps"


class Candidate(msgspec.Struct, frozen=True):
    name: str
    value: Setting
    title: str
    rules: tuple[str, ...] = ()  # the findings that call for it
    on_a_hunch: bool = False  # whether it deserves a trial without one
    risk: Risk = Risk.NONE

    @property
    def has_setup_cost(self) -> bool:
        return self.name in ("compile", "cudnn-benchmark")

    def finding(self, profile: Explanation) -> str | None:
        return next((finding.rule for finding in profile.findings if finding.rule in self.rules), None)


def candidates(profile: Explanation, job: Job, kept: dict[str, object]) -> list[Candidate]:
    """Those worth a trial, the most promising first."""
    rules = [finding.rule for finding in profile.findings]  # largest gain first

    def order(candidate: Candidate) -> tuple[int, int]:
        rule = candidate.finding(profile)
        is_lossy, is_slow = candidate.risk is Risk.PRECISION, candidate.name == "compile"
        if rule:
            return 3 if is_lossy else int(is_slow), rules.index(rule)
        return 5 if is_lossy else 4 if is_slow else 2, 0

    possible = [
        *_for_the_loader(profile, job),
        *_for_autograd(profile, job),
        *_for_threads(profile, job),
        *_for_the_model(profile, job, kept),
    ]
    wanted = [each for each in possible if each.on_a_hunch or each.finding(profile)]
    return sorted((each for each in wanted if kept.get(each.name) != each.value), key=order)


def _share(profile: Explanation, *causes: str) -> float:
    return sum(ms for cause, ms in profile.ledger_ms.items() if cause in causes) / profile.step_ms


def _for_the_loader(profile: Explanation, job: Job) -> Iterator[Candidate]:
    if (loader := job.loader) is None:
        return
    waiting = _share(profile, "input")
    most = min(MAX_WORKERS, max(2, WORKERS_PER_CORE * job.cores // job.ranks))
    if loader.workers:
        workers = min(2 * loader.workers, most)
    else:
        workers = min(math.ceil(waiting / max(1 - waiting, 0.01)) + 1, most, max(4, job.cores // job.ranks))
    if workers > loader.workers:
        rules = ("dataloader-wait", "too-few-workers")
        yield Candidate("workers", workers, f"{workers} DataLoader workers", rules, waiting > 0.1, Risk.CHECKED)
    if loader.workers and not loader.persistent:
        yield Candidate("persistent-workers", True, "Persistent workers", ("worker-restart",), risk=Risk.CHECKED)
    if loader.workers and loader.prefetched < MAX_PREFETCH * loader.workers:
        yield Candidate("prefetch", MAX_PREFETCH, f"{MAX_PREFETCH} batches ahead per worker", ("too-few-workers",))
    if job.devices and not loader.pinned:
        copies = _share(profile, "transfer") > LEAST_SHARE
        yield Candidate("pin-memory", True, "Pinned batches", ("pageable-copy",), copies)


def _for_autograd(profile: Explanation, job: Job) -> Iterator[Candidate]:
    yield Candidate("anomaly-off", True, "Anomaly detection off", ("anomaly-detection",), job.anomaly_mode)
    if not job.trains:
        yield Candidate("inference-mode", True, "Inference mode", ("grad-in-inference",), bool(job.grad_enabled))
    looping = [optimizer for optimizer in job.optimizers if not optimizer.fused]
    rules, is_costly = (
        ("per-parameter-optimizer",),
        profile.phases_ms.get("optimizer", 0) > LEAST_SHARE * profile.step_ms,
    )
    if can_fuse := any(optimizer.name in _FUSABLE for optimizer in looping):
        yield Candidate("optimizer", "fused", "Fused optimizer", rules, is_costly)
    # On a GPU it is the default.
    if any(optimizer.foreach is False or (optimizer.foreach is None and not job.devices) for optimizer in looping):
        yield Candidate("optimizer", "foreach", "Foreach optimizer", rules, is_costly and not can_fuse)


def _for_threads(profile: Explanation, job: Job) -> Iterator[Candidate]:
    if job.devices:
        return
    cores = max(job.cores // job.ranks, 1)
    is_shared = bool(job.loader and job.loader.workers)
    if job.threads > cores:
        yield _threads(cores, True)
    if (
        min(job.threads, cores) > 1
    ):  # Small operators lose more to waking threads than they gain, and workers need cores too.
        is_small = _share(profile, "overhead") > 0.2
        yield _threads(1 if is_small else min(job.threads, cores) // 2, is_small or is_shared)
    if job.threads < cores and not is_shared:
        yield _threads(cores, _share(profile, "compute") > MOSTLY)


def _threads(count: int, on_a_hunch: bool) -> Candidate:
    return Candidate("threads", count, f"{count} thread{'s' * (count > 1)}", ("too-many-threads",), on_a_hunch)


def _for_the_model(profile: Explanation, job: Job, kept: dict[str, object]) -> Iterator[Candidate]:
    computes, works = _share(profile, "compute") > MOSTLY, _share(profile, "compute", "overhead") > MOSTLY
    if job.has_convolutions:
        yield Candidate("channels-last", True, "Channels-last layout", ("layout-conversion",), computes, Risk.CHECKED)
        if job.devices and not job.cudnn_benchmark and not job.cudnn_deterministic:
            yield Candidate("cudnn-benchmark", True, "cuDNN autotuning", (), computes)
    if "compile" in kept or not job.compile.graphs:
        if "compile" not in kept:
            yield Candidate("compile", "default", "torch.compile", _FOR_COMPILE, works, Risk.CHECKED)
        if job.devices:
            launches = _share(profile, "overhead") > 0.2
            title = "torch.compile with CUDA graphs"
            yield Candidate("compile", "reduce-overhead", title, ("small-operators",), launches, Risk.CHECKED)
        if "compile" in kept:
            yield Candidate("compile", "max-autotune", "torch.compile with autotuning", (), computes, Risk.CHECKED)
    if "float32" in job.dtypes and not job.autocast and "autocast" not in kept:
        rules = ("float32-matmul",)
        if job.devices and not job.matmul_tf32:
            yield Candidate("tf32", True, "TF32 matrix products", rules, computes, Risk.PRECISION)
        yield Candidate("autocast", "bfloat16", "Autocast to bfloat16", rules, computes, Risk.PRECISION)
