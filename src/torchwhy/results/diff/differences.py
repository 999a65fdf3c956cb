"""How two sides differ other than in their code. A reader needs to know that before any figure."""

from collections.abc import Callable, Iterator

from torchwhy.analysis.diff.breakdown import Shape
from torchwhy.results.diff.sides import Recording, Runs, summed
from torchwhy.trace.kinds import Note
from torchwhy.trace.run import Facts
from torchwhy.trace.shapes import decode_list, describe_inputs
from torchwhy.wording import counted

UNLIKE_SHARE = 0.3  # of the time of the operators that both sides run

# None where the recording does not tell.
_Aspect = Callable[[Recording], object]
_SETTINGS = {
    "threads": "torch's threads",
    "cores": "usable cores",
    "grad_enabled": "autograd",
    "inference_mode": "inference mode",
    "anomaly_mode": "anomaly detection",
    "matmul_tf32": "TF32 for matrix products",
    "cudnn_tf32": "TF32 for convolutions",
    "cudnn_benchmark": "cudnn.benchmark",
    "deterministic_algorithms": "deterministic algorithms",
    "cuda_launch_blocking": "CUDA_LAUNCH_BLOCKING",
}


def hardware_of(recording: Recording) -> str:
    subject, run = recording.explanation.subject, recording.events.run
    return run.hardware.cpu if run and run.hardware.cpu and subject.name == "the CPU" else subject.name


def differences(a: Runs, b: Runs) -> Iterator[Note]:
    aspects: list[tuple[str, str, _Aspect]] = [
        ("hardware", "The hardware differs", _device),
        ("hardware", "The CPU differs", lambda each: each.events.run and each.events.run.hardware.cpu),
        ("world-size", "The world size differs", _world_size),
        ("steps", "The figures are of different things", _unit),
        ("profiler", "The profiler's options differ", _options),
        ("versions", "The torch version differs", lambda each: each.events.run and each.events.run.versions.torch),
        ("versions", "The Python version differs", lambda each: each.events.run and each.events.run.versions.python),
        ("settings", "Autocast differs", lambda each: each.events.run and (_facts(each).autocast or "off")),
        *(("settings", f"A setting differs, {words}", _setting(key)) for key, words in _SETTINGS.items()),
    ]
    for code, title, aspect in aspects:
        ours, theirs = (sorted({_shown(aspect(each)) for each in side.all} - {""}) for side in (a, b))
        if ours and theirs and len({*ours, *theirs}) > 1:
            yield Note(code, f"{title}: {' or '.join(ours)} in A, {' or '.join(theirs)} in B.")
    yield from _inputs(a.typical.breakdown.by_shape, b.typical.breakdown.by_shape)


def _shown(value: object) -> str:
    return "" if value is None else ("on" if value else "off") if isinstance(value, bool) else str(value)


def _facts(recording: Recording) -> Facts:
    return recording.events.run.facts if recording.events.run else Facts()


def _setting(key: str) -> _Aspect:
    return lambda recording: getattr(_facts(recording), key)


def _device(recording: Recording) -> str | None:
    subject = recording.explanation.subject
    return "the CPU" if subject.name == "the CPU" else recording.events.device_name(subject.device) or None


def _world_size(recording: Recording) -> str:
    return counted(max(recording.events.world_size, len(recording.events.ranks)), "rank")


def _unit(recording: Recording) -> str:
    return "a whole recording" if recording.explanation.step_basis == "window" else "one step"


def _options(recording: Recording) -> str:
    """Of the steps that were timed. A run's timing window records none of these."""
    events = recording.events
    recorded = {"stacks": events.has_frames, "shapes": events.host.dims.any(), "memory": len(events.memory.time)}
    chosen = [] if events.run else [name for name, present in recorded.items() if present]
    if recording.account.unseen_device:
        return "no GPU activity"
    if not events.host.is_operator.any():
        return "no CPU activity"
    return f"with {' and '.join(chosen)}" if chosen else "timings only"


def _inputs(a: dict[Shape, float], b: dict[Shape, float]) -> Iterator[Note]:
    shared = {shape.operator for shape in a} & {shape.operator for shape in b}
    sides = [{shape: ms for shape, ms in side.items() if shape.operator in shared} for side in (a, b)]
    aspects: list[tuple[str, Callable[[Shape], object]]] = [
        # Compiled code passes an output too, after the inputs.
        ("shapes", lambda shape: (shape.operator, str(decode_list(shape.dims)[:2]))),
        ("dtypes", lambda shape: (shape.operator, str(decode_list(shape.dtypes)[:1]))),
    ]
    for code, key in aspects:
        seen = [set(map(key, side)) for side in reversed(sides)]
        own = [
            {shape: ms for shape, ms in side.items() if key(shape) not in other}
            for side, other in zip(sides, seen, strict=True)
        ]
        if all(sum(only.values()) > UNLIKE_SHARE * sum(side.values()) for only, side in zip(own, sides, strict=True)):
            weights = [summed((shape.operator, ms) for shape, ms in only.items()) for only in own]
            operator = max(sorted(shared), key=lambda name: min(side.get(name, 0) for side in weights))
            examples = [
                _heaviest(only, operator) or _heaviest(side, operator) for only, side in zip(own, sides, strict=True)
            ]
            both = code == "shapes" and len({example.partition("[")[0] for example in examples}) > 1
            what = "shapes and dtypes" if both else code
            yield Note(code, f"The {what} differ: {operator} takes {examples[0]} in A, and {examples[1]} in B.")
            if both:
                return


def _heaviest(shapes: dict[Shape, float], operator: str) -> str:
    shape = max((each for each in shapes if each.operator == operator), key=shapes.__getitem__, default=None)
    return describe_inputs(shape.dims, shape.dtypes)[:200] if shape else ""
