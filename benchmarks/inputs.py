"""Large traces for the benchmarks: real ones repeated in their own layout, and one recorded here."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

WORK = Path(__file__).parent / ".work"

_TIME = re.compile(rb'("ts": ?)(\d+)')
_MOVING = re.compile(
    rb'("ts": ?|ProfilerStep#'
    rb'|"(?:correlation|[Ee]xternal id|id|Sequence number|Python id|Python parent id)": ?(?!0))(\d+)'
)
_STEP = re.compile(rb"(ProfilerStep#)(\d+)")

# About 250,000 events of small operators, and the time that PyTorch's own table takes on them.
RECORDING = """
import sys, time, torch
from torch.profiler import profile, schedule
torch.set_num_threads(1)
model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 4)
optimizer, x = torch.optim.Adam(model.parameters()), torch.randn(4, 16, 32)
with profile(schedule=schedule(wait=1, warmup=1, active=76, repeat=1)) as profiler:
    for _ in range(78):
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        profiler.step()
profiler.export_chrome_trace(sys.argv[1])
start = time.perf_counter()
profiler.key_averages().table(sort_by="self_cpu_time_total")
print(time.perf_counter() - start, len(profiler.events()))
"""


def repeated(source, times):
    """The trace with its events repeated one after another, under new times and ids. Alone in its folder."""
    name = source.name.removesuffix(".json.gz")
    path = WORK / f"{name}-x{times}" / f"{name}.json"
    if path.exists():
        return path
    text = gzip.decompress(source.read_bytes())
    first = re.search(rb'"traceEvents": ?\[', text).end()
    last = list(re.finditer(rb"\}\s*\]", text))[-1].start() + 1
    stamps = [int(match[2]) for match in _TIME.finditer(text)]
    period = int((max(stamps) - min(stamps)) * 1.01)
    steps = len(set(_STEP.findall(text)))
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(partial := path.with_suffix(".part"), "wb") as out:
        out.write(text[:last])
        pieces = _MOVING.split(text[first:last].replace(b"%", b"%%"))
        keys, values = pieces[1::3], [int(value) for value in pieces[2::3]]
        strides = [period if key.startswith(b'"ts"') else steps if key.endswith(b"#") else 10**7 for key in keys]
        template = b"," + b"".join(b"%b%b%%d" % pair for pair in zip(pieces[::3], keys, strict=False)) + pieces[-1]
        for copy in range(1, times):
            out.write(template % tuple(value + copy * stride for value, stride in zip(values, strides, strict=True)))
        out.write(text[last:])
    return partial.rename(path)


def as_ranks(trace, count):
    """A folder in which every rank has this trace. They are links to one file, which states no rank."""
    folder = WORK / f"{trace.parent.name}-{count}-ranks"
    if not folder.exists():
        if not (anonymous := trace.with_name(".no-rank")).exists():
            anonymous.write_bytes(re.sub(rb'"(distributedInfo|world_size)"', rb'"_\1"', trace.read_bytes()))
        folder.mkdir()
        for rank in range(count):
            (folder / f"rank{rank}.json").hardlink_to(anonymous)
    return folder


def as_stated_ranks(trace, count):
    """The same with a copy for each rank that says which it is, as HolisticTraceAnalysis needs."""
    folder = WORK / f"{trace.parent.name}-{count}-stated-ranks"
    if not folder.exists():
        folder.mkdir()
        text = re.sub(rb'("world_size": ?)\d+', rb"\g<1>%d" % count, trace.read_bytes(), count=1)
        for rank in range(count):
            (folder / f"rank{rank}.json").write_bytes(re.sub(rb'("rank": ?)\d+', rb"\g<1>%d" % rank, text, count=1))
    return folder


def recorded_with_memory(count):
    """A CPU recording with its memory events, repeated until it has over so many of them."""
    source = WORK / "memory.json.gz"
    if not source.exists():
        WORK.mkdir(exist_ok=True)
        job = RECORDING.replace("profile(sch", "profile(profile_memory=True, sch").partition("start =")[0]
        subprocess.run([sys.executable, "-c", job, source], check=True, capture_output=True)
    return repeated(source, count // gzip.decompress(source.read_bytes()).count(b'"[memory]"') + 1)


def broken(trace):
    """With raw quotes in the name of every launch call, as the profiler leaves them in a label, and cut off."""
    text = trace.read_bytes().replace(b'"cudaLaunchKernel"', b'"cudaLaunchKernel "quoted""')
    (path := WORK / "broken.json").write_bytes(text[:-100_000])
    return path


def recorded():
    """A fresh CPU recording, the seconds that `key_averages().table()` took on it, and its number of events."""
    path = WORK / "recorded" / "transformer.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    done = subprocess.run([sys.executable, "-c", RECORDING, path], check=True, capture_output=True, text=True)
    seconds, events = done.stdout.split()
    return path, float(seconds), int(events)
