"""Large traces for the benchmarks: real ones repeated in their own layout, and one recorded here."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

WORK = Path(__file__).parent / ".work"

_TIME = re.compile(rb'("ts": ?)(\d+)')
_ID = re.compile(rb'("(?:correlation|[Ee]xternal id|id|Sequence number|Python id|Python parent id)": ?)([1-9]\d*)')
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
        for copy in range(1, times):
            events = text[first:last]
            for pattern, stride in ((_TIME, period), (_ID, 10**7), (_STEP, steps)):
                events = pattern.sub(lambda m, by=copy * stride: b"%b%d" % (m[1], int(m[2]) + by), events)
            out.write(b"," + events)
        out.write(text[last:])
    return partial.rename(path)


def recorded():
    """A fresh CPU recording, the seconds that `key_averages().table()` took on it, and its number of events."""
    path = WORK / "recorded" / "transformer.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    done = subprocess.run([sys.executable, "-c", RECORDING, path], check=True, capture_output=True, text=True)
    seconds, events = done.stdout.split()
    return path, float(seconds), int(events)
