"""The phrases about memory that every format shares."""

import msgspec

from torchwhy.render.words import place_phrase
from torchwhy.results.explanation import Holder, OutOfMemory, UseKey
from torchwhy.wording import last_folders, size


def uses_phrases(uses: dict[UseKey, int]) -> list[str]:
    return [f"{use.replace('_', ' ')} {size(held)}" for use, held in uses.items() if 1000 * held > sum(uses.values())]


def holder_phrase(holder: Holder) -> str:
    where = holder.where and msgspec.structs.replace(holder.where, file=last_folders(holder.where.file))
    parts = [holder.operator, holder.use and holder.use.replace("_", " ")]
    parts += [f"{holder.blocks:,} blocks"] * (holder.blocks > 1)
    what, place = ", ".join(filter(None, parts)), place_phrase(where, holder.module, False)
    return f"{place} ({what})" if place and what else place or what or "no line on record"


def failure_sentence(failure: OutOfMemory) -> str:
    on = "the CPU" if failure.device is None else f"GPU {failure.device}"
    asked = f"the job asked for {size(failure.requested_bytes)} while" if failure.requested_bytes else "the job's"
    free = "" if failure.free_bytes is None else f", and {size(failure.free_bytes)} of the device was free"
    return f"Out of memory on {on}: {asked} tensors held {size(failure.allocated_bytes)}{free}."


def failure_advice(failure: OutOfMemory) -> str:
    held, asked = failure.allocated_bytes, failure.requested_bytes or 0
    cached = (failure.reserved_bytes or held) - held
    if asked and cached >= max(asked, held / 10):
        return f"{size(cached)} is free in the cache, but in pieces: set PYTORCH_ALLOC_CONF=expandable_segments:True"
    if asked > held:
        return "This one tensor is larger than all the others: check its shape, or compute it in chunks"
    largest = failure.variables[0] if failure.variables else None
    if largest and largest.holds.startswith(("list", "dict", "deque", "tuple")) and 2 * largest.bytes > held:
        return f"Keep less in `{largest.name}`: store numbers (loss.item()), or only the last few tensors"
    uses = failure.uses_bytes
    if 2 * sum(uses.get(use, 0) for use in ("parameters", "gradients", "optimizer_state")) > held:
        return "The model and its training state fill the memory: use bfloat16, a smaller optimizer, or FSDP"
    return "A smaller batch; activation checkpointing in training; torch.inference_mode() otherwise"
