from torchwhy.analysis.causes import Cause
from torchwhy.analysis.ranks.lateness import Straggler
from torchwhy.rules.rule import Confidence, Described
from torchwhy.wording import counted, duration

SURE_CHANCE = 0.02

_REASONS = {
    Cause.COMPUTE: ("computing", "Give the ranks equal work, or check this one's device for throttling"),
    Cause.OVERHEAD: ("launching work", "Check what else uses this rank's cores, and whether it runs extra code"),
    Cause.INPUT: ("waiting for data", "Balance the shards, or check this rank's disk and its loader's workers"),
    Cause.HOST: ("in Python or I/O", "Make this cheaper, do it less often, or move it to a background thread"),
    Cause.TRANSFER: ("copying", "Check this device's link, and which NUMA node its process runs on"),
    Cause.STARTUP: ("compiling or loading", "Find what differs in this rank's shapes, or warm it up first"),
}


def describe(late: Straggler, rank: int, all_seen: bool) -> tuple[str, str, Confidence]:
    """The evidence, the fix and the confidence."""
    evidence = f"It arrives last at {late.last_at:,} of {counted(late.calls, 'collective')}"
    if late.steps == 1:
        began = ", and it was already late when recording began" * late.late_from_the_start
        evidence += f". There is only one step{began}, so the trace does not show why."
        return evidence, "Record several steps, to see whether this rank is always the late one", "low"
    if 3 * late.last_at < late.calls:
        evidence = "It waits the least"
    evidence += f", and is the latest in {late.late_steps:,} of {late.steps:,} steps. "
    fix = f"Compare `torchwhy table --rank {rank}` with another rank's"
    if late.cause is None:
        evidence += "No one cause accounts for it."
    else:
        doing, fix = _REASONS[late.cause]
        evidence += f"It spends {duration(late.extra_ms)} a step more {doing} than the others."
    if late.late_steps < 3 or not all_seen or (late.cause is None and late.by_chance > SURE_CHANCE):
        return evidence, fix, "low"
    return evidence, fix, "high" if late.cause is not None and late.by_chance <= SURE_CHANCE else "medium"


RULE = Described(
    name="straggler",
    title="All ranks wait for one",
    seen="One rank is the last to reach the collectives in most steps, or has most of all lateness, by a twentieth "
    "of the step or more.",
    why="A collective ends when its last rank has arrived. The others show that wait as communication, although the "
    "network is idle. Mending the late rank gains at most its lead over the next-latest.",
    fix="The finding names what that rank spends more time on than the others, and where. Common causes are logging "
    "or checkpoints on rank 0, uneven data, and a throttled device. `--rank` explains that rank alone.",
    ignore="When the ranks have different jobs on purpose, as the stages of a pipeline do.",
)
