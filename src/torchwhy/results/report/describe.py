"""What the page says about a selected event."""

import re

from torchwhy.knowledge.glossary import event_meaning
from torchwhy.knowledge.kernels import family_of, parts_of, short_name
from torchwhy.results.report.sheet import Facts, Meaning, Sheet
from torchwhy.trace.arrays import Ints
from torchwhy.trace.columns import HostEvents
from torchwhy.trace.events import Events
from torchwhy.trace.resources import Resources
from torchwhy.trace.shapes import decode_or, describe_inputs
from torchwhy.wording import scaled

_FOLDER = re.compile(r"^[^<\s]*[/\\](?=[^/\\\s]+(?:\(\d+\): |\.py:\d))")


def without_folder(name: str) -> str:
    """A frame or a line, with only the name of its file."""
    return _FOLDER.sub("", name)


def source_meaning(name: str) -> Meaning | None:
    return Meaning(short, "", {}) if (short := without_folder(name)) != name else None


def host_meaning(name: str) -> Meaning | None:
    return Meaning(name, summary, {}) if (summary := event_meaning(name)) else None


def work_meaning(name: str) -> Meaning:
    if family := family_of(name):
        return Meaning(short_name(name), family[1], {"From": family[0], **parts_of(name)})
    return host_meaning(name) or Meaning(short_name(name), "", parts_of(name))


def host_facts(sheet: Sheet, host: HostEvents, rows: Ints) -> Ints:
    dims, dtypes = host.dims[rows], host.dtypes[rows]

    def describe(row: int) -> Facts:
        inputs = describe_inputs(host.texts[dims[row]], host.texts[dtypes[row]]) if dims[row] else ""
        return {"Input shapes": inputs} if inputs else {}

    return sheet.facts((dims, dtypes), describe)


def work_facts(sheet: Sheet, events: Events, rows: Ints) -> Ints:
    size, resources = events.device.size[rows], events.device.resources[rows]

    def describe(row: int) -> Facts:
        if size[row] > 0:
            return {"Size": scaled(size[row], "B")}
        launched = decode_or(Resources(), events.host.texts[resources[row]])
        facts = {
            "Grid": launched.grid and f"{_by(launched.grid)} blocks",
            "Block": launched.block and f"{_by(launched.block)} threads",
            "Registers": launched.registers and f"{launched.registers} per thread",
            "Shared memory": launched.shared_bytes and f"{launched.shared_bytes:,} bytes per block",
            "Occupancy": launched.occupancy and f"{launched.occupancy:g}% (estimated)",
        }
        return {title: text for title, text in facts.items() if isinstance(text, str)}

    return sheet.facts((size, resources), describe)


def _by(sizes: list[int]) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(map(str, sizes))
