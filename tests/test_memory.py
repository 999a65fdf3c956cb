"""Memory from traces: the peak, what holds it, and each finding with its near miss."""

import json
import random
from itertools import accumulate

import pytest
from builder import Loop

import torchwhy
from torchwhy.rules.catalogue import MEMORY_RULES

MIB = 1 << 20


class Heap(Loop):
    """A job whose operators allocate. `older` bytes were in use before the recording."""

    def __init__(self, older=0, **options):
        super().__init__(**options)
        self.total = self.reserved = self.most = older
        self.live, self._address = {}, 0

    def note(self, address, change):
        self.total += change
        self.most, self.reserved = max(self.most, self.total), max(self.reserved, self.total)
        args = {"Addr": address, "Bytes": change, "Total Allocated": self.total, "Total Reserved": self.reserved}
        self.add("cpu_instant_event", "[memory]", self.now, self.now, **args, **{"Device Type": 1, "Device Id": 0})
        self.now += 1

    def make(self, mib, operator="aten::mm"):
        self._address = next(n for n in range(1, len(self.live) + 2) if n not in self.live)  # addresses come back
        with self.within(operator):
            self.live[self._address] = int(mib * MIB)
            self.note(self._address, int(mib * MIB))
            self.run("aten::fill_", 500)
        return self._address

    def free(self, *addresses):
        for address in addresses:
            self.note(address, -self.live.pop(address))

    def layers(self):
        self.free(*[self.make(2) for _ in range(20)])


def growth(job, fault):
    job.layers()
    job.kept = [*getattr(job, "kept", []), job.make(4, "aten::exp")]
    if not fault and len(job.kept) > 2:  # a buffer of fixed length
        job.free(job.kept.pop(0))


def joining(job, fault):
    job.layers()
    old, job.joined = getattr(job, "joined", None), job.make(10 + job.number * fault, "aten::cat")
    job.free(*filter(None, [old]))


def spike(job, fault):
    job.layers()
    job.free(job.make(200, "aten::sub"))
    if not fault:  # as large elsewhere, so mending one gains nothing
        job.free(job.make(180, "aten::mul"))


def copies(job, fault):
    made = [job.make(50), job.make(50, "aten::contiguous" if fault else "aten::relu")]
    job.layers()
    job.free(*made)


def fragmentation(job, fault):
    job.reserved = max(job.reserved, 2000 * MIB)  # a large cache alone is no fault
    first = job.make(1)
    job.reserved += 300 * MIB * fault
    job.free(first, job.make(300))


def retries(job, fault):
    first = job.make(1)
    with job.within("aten::mm"):
        job.sync("cudaFree")  # without the fault, as cuBLAS calls it on starting
        job.reserved += -5 * MIB if fault else 20 * MIB
        job.live[99] = 20 * MIB
        job.note(99, 20 * MIB)
        job.run("aten::fill_", 500)
    job.free(first, 99)
    job.reserved += 100 * MIB * fault


CASES = {
    "memory-growth": (growth, 4),
    "memory-spike": (spike, 160),
    "memory-copies": (copies, 50),
    "memory-fragmentation": (fragmentation, 2000 + 8 * 300 - 311),
    "allocator-retries": (retries, 20),
}


def explained(tmp_path, name, fault):
    job = Heap(older=10 * MIB)
    job.reserved = 200 * MIB
    return torchwhy.explain(job.repeat(lambda job: CASES[name][0](job, fault), 8).save(tmp_path))


@pytest.mark.parametrize("name", MEMORY_RULES)
def test_the_rule_fires_with_its_bytes(tmp_path, name):
    result = explained(tmp_path, name, True)
    (finding,) = (finding for finding in result.findings if finding.rule == name)
    assert (finding.cause, finding.bytes, finding.gain_ms) == ("memory", CASES[name][1] * MIB, None)
    assert finding.title in str(result) and len(torchwhy.what(name).details) == 4


@pytest.mark.parametrize("name", MEMORY_RULES)
def test_its_near_miss_is_silent(tmp_path, name):
    assert name not in [finding.rule for finding in explained(tmp_path, name, False).findings]


@pytest.mark.parametrize("seed", range(20))
def test_the_peak_and_its_holders_equal_a_plain_count(tmp_path, seed):
    rng, job, at_peak = random.Random(seed), Heap(older=7 * MIB), {}

    def step(job):
        for _ in range(rng.randint(1, 30)):
            if job.live and rng.random() < 0.5:
                job.free(rng.choice(list(job.live)))
            else:
                job.make(rng.choice([0.5, 1, 8]), rng.choice(["aten::mm", "aten::add"]))
                if job.total == job.most:
                    at_peak.update(blocks=len(job.live), step=job.number)

    path = job.repeat(step).save(tmp_path)
    memory = torchwhy.explain(path).memory
    assert (memory.peak_bytes, memory.older_bytes, memory.peak_step) == (job.most, 7 * MIB, at_peak["step"])
    assert sum(holder.blocks for holder in memory.holders) == at_peak["blocks"]
    assert max(memory.over_time.allocated_bytes) == job.most
    assert sum(torchwhy.table(path, by="memory").columns["bytes"]) == job.most


@pytest.mark.parametrize("fault", [True, False])
def test_growth_through_cat(tmp_path, fault):
    findings = torchwhy.explain(Heap().repeat(lambda job: joining(job, fault), 6).save(tmp_path)).findings
    assert [(each.rule, each.bytes) for each in findings if each.cause == "memory"] == [("memory-growth", MIB)] * fault


def test_the_outputs_of_large_layers_are_no_spike(tmp_path):
    def step(job):
        job.layers()
        job.free(job.make(200, "aten::linear"), job.make(200, "aten::linear"))

    assert torchwhy.explain(Heap().repeat(step).save(tmp_path)).findings == []


def test_steps_narrow_the_peak(tmp_path):
    path = Heap().repeat(lambda job: job.free(job.make(10 + job.number))).save(tmp_path)
    assert torchwhy.explain(path, steps=1).memory.peak_bytes == 11 * MIB


def test_the_table_in_every_format(tmp_path, cli):
    path = Heap(older=MIB).repeat(lambda job: spike(job, True)).save(tmp_path)
    assert "200 MiB" in cli("table", path, "--by", "memory").stdout
    assert json.loads(cli("table", path, "--by", "memory", "--format", "json").stdout)["rows"][0]["bytes"] == 200 * MIB
    refused = cli("table", Loop().repeat(lambda job: job.run("aten::mm", 9)).save(tmp_path), "--by", "memory")
    assert refused.returncode == 2 and "profile_memory=True" in refused.stderr


def test_a_real_cpu_trace_has_the_peak_of_its_own_events(tmp_path):
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 8))
    with torch.profiler.profile(profile_memory=True) as profiler:
        model(torch.ones(512, 256)).sum().backward()
    profiler.export_chrome_trace(str(path := tmp_path / "trace.json"))
    events = [event for event in json.loads(path.read_text())["traceEvents"] if event["name"] == "[memory]"]
    memory = torchwhy.explain(path).memory
    changes = [event["args"]["Bytes"] for event in sorted(events, key=lambda event: event["ts"])]
    assert memory.basis == "recorded" and memory.peak_bytes == pytest.approx(max(accumulate(changes)), rel=0.01)


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_earlier_cycles_leave_nothing_in_a_cpu_peak(tmp_path):
    import torch

    def peak(repeat):
        model, folder = torch.nn.Linear(512, 512), tmp_path / str(repeat)
        plan = torch.profiler.schedule(wait=1, warmup=1, active=3, repeat=repeat)
        keep = torch.profiler.tensorboard_trace_handler(str(folder))
        with torch.profiler.profile(profile_memory=True, schedule=plan, on_trace_ready=keep) as profiler:
            for _ in range(5 * repeat):
                model.zero_grad()
                model(torch.ones(8, 512)).sum().backward()
                profiler.step()
        return torchwhy.explain(folder).memory.peak_bytes

    assert peak(4) == peak(1)


@pytest.mark.parametrize(("kind", "advice"), [("training", "detach()"), ("no_grad", "last few"), ("eval", "no_grad")])
def test_a_leak_gets_advice_that_fits_the_job_and_a_word_on_its_speed(explain, kind, advice):
    def step(job):
        growth(job, True)
        for node in range(3):
            number = {"Sequence number": (3 * job.number + node) * (kind == "eval")}
            job.run("MmBackward0" if kind == "training" else "aten::mm", 500, **number)

    result = explain(Heap().repeat(step, 6))
    (finding,) = result.findings
    assert advice in finding.fix and ("loss.item()" in finding.fix) == (kind != "no_grad")
    assert "The speed is fine" in str(result) and "Nothing is wrong" not in str(result)
