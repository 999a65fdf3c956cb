from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from torchwhy.cli import output
from torchwhy.cli.run import job_python


def _count(text: str) -> Any:
    return typer.Option(min=1, metavar="N", help=text, show_default=False)


def lab(
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", help="matmul-add, linear, mlp, attention, dataloader or llm; none lists them."),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder to keep the files in.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object, as explain does.")] = False,
    size: Annotated[int | None, _count("The matrices' side, the layer's width, or the length in tokens.")] = None,
    batch: Annotated[int | None, _count("The batch size.")] = None,
    dtype: Annotated[
        Literal["fp32", "bf16", "fp16"] | None, typer.Option(help="By default fp32 on a CPU, and 16 bits on a GPU.")
    ] = None,
    warmup: Annotated[bool | None, typer.Option(help="matmul-add: leave out the first calls, or record them.")] = None,
    compile: Annotated[
        bool | None, typer.Option(help="Compare with torch.compile. linear and mlp do so by default.")
    ] = None,
    sweep: Annotated[bool | None, typer.Option("--sweep", help="matmul-add: run the sizes from 8 to 4096.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="llm: a transformers model, by name or by folder.")
    ] = None,
    tokens: Annotated[int | None, typer.Option(min=4, metavar="N", help="llm: the tokens to generate.")] = None,
    workers: Annotated[int | None, _count("dataloader: the workers of the fixed loop.")] = None,
) -> None:
    """Learn to profile from an experiment on this machine."""
    from torchwhy.lab.catalogue import LABS, find_lab, run_lab
    from torchwhy.lab.lesson import Choices
    from torchwhy.lab.showing import lesson_json, lesson_text

    if name is None:
        output.show("\n".join(f"{name:<12}{lab.question}" for name, lab in LABS.items()))
        output.show("\nStart with: torchwhy lab matmul-add")
        return
    choices = Choices(size, batch, dtype, warmup, compile, sweep, model, tokens, workers)
    question = find_lab(name, choices).question
    output.tell(question)
    lesson = run_lab(name, choices, folder, job_python(), output.tell)
    output.show(lesson_json(question, lesson) if json else lesson_text(question, lesson, output.style()))
