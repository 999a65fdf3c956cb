"""Everything that the recorder may have to tell the user, by code."""

from __future__ import annotations

_MESSAGES = {
    "no-torch": "No process of the job imported torch, so nothing was recorded. "
    "(Python's -I, -E and -S options keep the recorder out.)",
    "no-window": "The job ended before anything was recorded.",
    "no-steps": "No repeating step was found, so the answer rests on one window, set-up and first calls included.",
    "bounded": "The window was closed early to keep the trace small. Use --after to record a later part.",
    "few-steps": "The recording ended before the job had warmed up and been measured in full, so the split of its "
    "time rests on {steps} of its first steps.",
    "no-baseline": "No steps were timed without the profiler, so the step time includes its cost.",
    "no-detail": "The recording ended before the detail window, so shapes and memory are missing, and "
    "lines and modules may be.",
    "no-lines": "A debugger or coverage tool was tracing the job, so lines and modules were not logged.",
    "killed": "The process was killed while it was recording. Only the windows that it had finished were kept.",
    "missing-ranks": "Only {found} of {expected} ranks were recorded here.",
    "own-profiler": "The job runs a profiler of its own, and two cannot run at once, so torchwhy stopped "
    "recording when that one started.",
    "no-own-trace": "The job's own profiler left no trace to explain. Turn it off to let torchwhy record.",
    "nested": "Another profiler is running, and two cannot run at once, so this block was not recorded.",
    "open-label": "An operator or label was still open when a window closed. Another window could have "
    "crashed the job, so recording stopped there.",
    "other-thread": "The steps run on another thread, and could not be recorded while the main thread was "
    "blocked. Use --skip 1 to record that thread from its second step.",
    "before-training": "The job has an optimizer that had not stepped yet, so these steps are inference. "
    "Use --after to record its training.",
    "tracer-attached": "The CUDA tracer could not be detached safely, so kernel launches stay a little slower, "
    "in the unprofiled steps too.",
    "child-process": "The script made no steps of its own, so these are those of a process that it started.",
    "untraced-device": "The model is on {devices}, and only CUDA devices are traced.",
    "recording-failed": "Recording failed ({reason}). The job went on.",
}


def note(code: str, **details: object) -> dict[str, str]:
    return {"code": code, "message": _MESSAGES[code].format(**details)}
