"""What the trace should hold and does not. A gap in the record must never read as an idle device."""

import msgspec
import numpy as np

from torchwhy.analysis.activity import preparing
from torchwhy.analysis.arithmetic import is_matrix_work
from torchwhy.analysis.steps import count_by_step
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Ints, Mask, distinct, flag, mask_of
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Role
from torchwhy.trace.names import ACCELERATOR_OPERATOR, CPU_OPERATOR
from torchwhy.wording import counted

LOST_SHARE = 0.1  # of a step's launches; more, and the step says nothing about the device

_RECORD_DEVICE = "Record with activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA], or with `torchwhy run`."


class Losses(msgspec.Struct, frozen=True):
    launches: int  # whose device work is not in the trace
    steps: Mask


def unseen_device(events: Events) -> str | None:
    """For a trace with no device work: why it cannot be read as a CPU job, if there is a reason."""
    host = events.host
    if any(note.code == "counters-only" for note in events.health):
        return "the trace has hardware counters in place of kernel timings. Record again without profiler_metrics."
    if any(note.code == "untraced-device" for note in events.health):
        return "the model runs on a device that cannot be traced, so the recording does not show its work."
    if launches := int(host.having(Role.LAUNCH, Role.GRAPH_LAUNCH).sum()):
        return f"the trace has {counted(launches, 'kernel launch', 'kernel launches')} but no kernels. {_RECORD_DEVICE}"
    names = _operator_names(events)
    if name := next(filter(ACCELERATOR_OPERATOR.match, names), None):
        return f"the job ran on an accelerator ({name}), but only the CPU was recorded. {_RECORD_DEVICE}"
    if events.device_names and (events.memory.device != NONE).any():
        return f"the job allocates GPU memory, but only the CPU was recorded. {_RECORD_DEVICE}"
    if not events.complete and may_have_used_device(events):
        return "the file is cut off before any GPU work, so it does not show whether a GPU was used."
    return None


def may_have_used_device(events: Events) -> bool:
    """The machine lists a GPU, and no operator shows that the job kept to the CPU."""
    return bool(events.device_names) and not any(map(CPU_OPERATOR.match, _operator_names(events)))


def has_one_launcher(events: Events) -> bool:
    """Replay follows the main crew. It says little about a server whose threads each launch their own work."""
    launch = events.device.launch[events.device.launch != NONE]
    return 2 * int(events.on_main_crew[launch].sum()) >= len(launch)


def find_losses(events: Events) -> Losses:
    host, device, steps = events.host, events.device, events.steps
    if not len(device):
        return Losses(0, _cut_short(events))
    launches = host.having(Role.LAUNCH, Role.GRAPH_LAUNCH)
    landed = mask_of(device.launch, len(host))
    # A runtime launch can wrap a driver launch, and only one of the two has the kernel.
    landed |= (nesting.has_child(host.parent, landed) | flag(landed, host.parent)) & launches
    missing = np.flatnonzero(launches & ~landed)
    missing = missing[~preparing(events).covers(host.start[missing])]
    missing = np.append(missing, _silenced_operators(events))

    def per_step(rows: Ints | Mask) -> Ints:
        return count_by_step(steps, host.start[rows])

    lost, kept = per_step(missing), per_step(landed)
    lossy = lost > LOST_SHARE * (lost + kept)
    if not events.complete:
        # Records are written by thread or by stream, so a cut can take the few that matter from every step.
        lossy |= (lost > 0) | (not kept.any())
        density = kept / np.maximum(per_step(host.is_operator), 1)
        lossy |= density < (1 - LOST_SHARE) * density.max()
        lossy |= per_step(_products_without_kernels(events, landed)) > 0
    return Losses(len(missing), np.asarray(lossy))


def _operator_names(events: Events) -> list[str]:
    host = events.host
    return [host.names[code] for code in distinct(host.name[~host.is_user_label]).tolist()]


def _silenced_operators(events: Events) -> Ints:
    """Operators of a sort that launches work, after the last runtime call: the device buffer had filled."""
    host = events.host
    last_call = host.start[host.is_call & (host.role != Role.PROFILER)].max(initial=NONE)
    after = host.is_operator & (host.start > last_call)
    if not after.any() or last_call == NONE:
        return np.empty(0, dtype=np.int64)
    launcher = events.launcher
    launching = np.bincount(host.name[distinct(launcher[launcher != NONE])], minlength=len(host.names))
    before = np.bincount(host.name[~after], minlength=len(host.names))
    return np.flatnonzero(after & (launching > 0.9 * before)[host.name])


def _products_without_kernels(events: Events, landed: Mask) -> Mask:
    """In a GPU job these launch work, so one that did not has lost its launch along with its kernel."""
    host = events.host
    products = host.named(is_matrix_work) & host.is_operator
    return products & ~nesting.holding(host.parent, landed)


def _cut_short(events: Events) -> Mask:
    """The steps of a cut-off CPU trace whose later operators are gone, while their labels remain."""
    host, steps = events.host, events.steps
    if events.complete or not host.is_operator.any():
        return np.zeros(len(steps), dtype=bool)
    if steps.source == "window":
        return np.ones(len(steps), dtype=bool)
    last = host.end[np.flatnonzero(host.is_operator)[host.start[host.is_operator].argmax()]]
    return np.asarray(steps.end - last > LOST_SHARE * (steps.end - steps.start))
