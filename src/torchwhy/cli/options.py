"""The arguments that several commands take. Their names are those of the library's functions."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

ANY_PATH = click.Path(readable=False)  # the reader says best what is wrong with one; this type only completes it
PATH_HELP = "PATH is a trace file (compressed or not), a folder of traces, a run folder, or a memory snapshot."
JOB_HELP = "In place of SCRIPT: -m MODULE, or -- and a command, such as torchrun."
JOB_SETTINGS = {"allow_interspersed_args": False}  # everything from the script on belongs to the job


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def count(flag: str, text: str, least: int | None = None, **more: Any) -> Decorator:
    return click.option(flag, type=int if least is None else click.IntRange(least), metavar="N", help=text, **more)


def number(flag: str, metavar: str, text: str, **more: Any) -> Decorator:
    return click.option(flag, type=float, metavar=metavar, help=text, **more)


def form(*choices: str, text: str = "") -> Decorator:
    return click.option("--format", "form", type=click.Choice(["text", *choices]), default="text", help=text)


def folder(text: str) -> Decorator:
    kind = click.Path(readable=False, path_type=Path)
    return click.option("--output", "-o", "folder", type=kind, metavar="DIR", help=text)


def file(text: str, *flags: str) -> Decorator:
    return click.option("--output", *flags, "-o", "file", type=ANY_PATH, metavar="FILE", help=text)


path = click.argument("path", type=ANY_PATH)
job = together(
    click.argument("job", nargs=-1, required=True, type=ANY_PATH, metavar="SCRIPT [ARGS]"),
    click.option("-m", "module", is_flag=True, help="Run a module, as python -m does."),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
scope = together(
    click.option("--steps", metavar="LIST", help="Only these steps, such as 3, 3-5 or 3,7-9."),
    count("--rank", "Only this rank."),
    count("--device", "Only this device."),
)
cluster = click.option("--cluster", metavar="ADDRESS", help="Read the ranks on this Dask scheduler's workers.")
price = number("--price", "AMOUNT", "What one device costs per hour.")
expenses = together(price, number("--watts", "W", "What one device draws."))
peaks = together(
    number("--peak-tflops", "N", "The device's peak in TFLOP/s, for the dtype in use."),
    number("--peak-bandwidth", "N", "The device's memory bandwidth in GB/s."),
)
limit = count("--limit", "Rows to show; 0 for all. Text shows a screenful.", least=0)
