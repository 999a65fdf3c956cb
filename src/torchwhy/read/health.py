"""Words for what the reader repaired or lost."""

from collections import Counter
from collections.abc import Iterator, Sequence

from torchwhy.read.decode import DecodedFile
from torchwhy.trace.kinds import Note
from torchwhy.wording import counted


def file_notes(files: Sequence[DecodedFile], misplaced: int) -> Iterator[Note]:
    for file in files:
        if not file.has_all_events:
            yield Note(
                "truncated",
                f"{file.path.name} is cut off. Every whole event before the cut was kept; the rest is lost.",
            )
        elif file.cut_off:
            yield Note("truncated", f"{file.path.name} is cut off or damaged after its last event.")
    repairs = sum((batch.repairs for file in files for batch in file.batches), Counter[str]())
    mended = {
        "names": f"raw quotes or line breaks in {counted(repairs['names'], 'name')}",
        "backslashes": "raw backslashes",
        "bytes": "bytes that are not text",
        "values": f"{counted(repairs['values'], 'value')} missing or not finite",
    }
    if faults := [words for fault, words in mended.items() if repairs[fault]]:
        yield Note("repaired", f"Mended invalid JSON that the profiler wrote: {'; '.join(faults)}.")
    if repairs["args"]:
        yield Note(
            "arguments-lost",
            f"Broken arguments in {counted(repairs['args'], 'event')}: timing and links were kept, shapes were not.",
        )
    if dropped := repairs["dropped"] + misplaced:
        yield Note("events-dropped", f"Left out {counted(dropped, 'event')} with broken text or no usable time.")
