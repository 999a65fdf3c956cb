"""Plays out a job of several ranks, each on a clock of its own."""

from builder import TraceBuilder

BYTES = 40_000_000
TRANSFER_US = 500


def play(count=4, steps=6, delay=lambda rank, step: 0, clock=lambda rank: 0, groups=None, marked=True, first=None):
    """Each step sleeps for `delay`, computes for 3 ms, and all-reduces in each partition of `groups`.

    `first` gives the step at which each rank's recording begins.
    """
    traces = [TraceBuilder(pid=100 + rank, rank=rank, gpu="GPU", offset_us=clock(rank)) for rank in range(count)]
    now = [1000.0] * count
    for trace in traces:
        trace.header["distributedInfo"]["world_size"] = count
    for step in range(steps):
        recorded = [
            (trace if step >= (first or {}).get(rank, 0) else TraceBuilder()) for rank, trace in enumerate(traces)
        ]
        starts = list(now)
        for rank, trace in enumerate(recorded):
            now[rank] += 10 + delay(rank, step)
            trace.op("aten::mm", now[rank], now[rank] + 10, kernel=(now[rank] + 10, now[rank] + 3000))
            now[rank] += 3000
        for partition in groups or [[range(count)]]:
            for members in map(list, partition):
                end = max(now[rank] for rank in members) + TRANSFER_US
                for rank in members:
                    _all_reduce(recorded[rank], now[rank], end, members)
                    now[rank] = end
        for rank, trace in enumerate(recorded):
            trace.call("cudaStreamSynchronize", starts[rank] + 100 + delay(rank, step) + 2950, now[rank])
            if marked:
                trace.step(step, starts[rank], now[rank] + 5)
            else:
                trace.label("Optimizer.step#SGD.step", now[rank], now[rank] + 5)
            now[rank] += 5
    return traces


def _all_reduce(trace, start, end, members):
    message = {"Collective name": "allreduce", "Process Group Name": str(members), "Group size": len(members)}
    trace.op("record_param_comms", start - 20, start - 10, (start, end, "ncclDevKernel_Generic"), **message)
    trace.events[-3]["args"] |= {"In msg nelems": BYTES // 4, "Out msg nelems": BYTES // 4, "dtype": "Float"}


def write(traces, folder):
    folder.mkdir(exist_ok=True)
    for rank, trace in enumerate(traces):
        trace.write(folder / f"worker-{rank}.1.pt.trace.json")
    return folder
